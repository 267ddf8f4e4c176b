"""Sound bounds on what a dense network computes, on a row and in a ball round it."""
