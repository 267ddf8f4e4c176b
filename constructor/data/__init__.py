"""Files and frames to a checked data set."""
