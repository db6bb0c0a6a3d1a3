"""The labels file, and what its rows do to images."""
