"""How good a model's answers are, on labelled images."""
