"""Training. Only `runtime` imports veRL, so that a mistake in the settings is reported at once."""
