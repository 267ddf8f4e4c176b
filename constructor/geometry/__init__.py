"""Two point sets to a plane or a witness; projections."""
