"""The Hydra files of `mathforge train`."""
