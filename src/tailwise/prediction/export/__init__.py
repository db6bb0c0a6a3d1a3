"""A model for use without tailwise."""
