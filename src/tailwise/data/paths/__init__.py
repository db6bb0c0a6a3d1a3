"""Where an image is, and how it is found again."""
