"""What is remembered of files between commands."""
