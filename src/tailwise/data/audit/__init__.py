"""What is wrong with an input, and what was left out of it."""
