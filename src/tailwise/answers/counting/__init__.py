"""How many there are of each class."""
