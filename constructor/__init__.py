"""Build a neural network for labelled rows, and prove that it gets every row right."""
