"""Integer networks: steps for the columns, and the rounding of any method's design."""
