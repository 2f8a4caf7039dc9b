"""What `mathforge check` can do with torch and transformers alone."""
