"""The constants of rounding to integers, each with its reason."""

# The products of a sum may reach this together, which leaves as much again for the bias.
PRODUCTS = 2**30
# An unseen value may lie this many times as far out as any row's, before its code saturates.
HEADROOM = 2
# However small a column is beside the others, its rows spread over about this many codes.
LEAST_CODES = 256
# Images come as bytes over this number.
BYTE = 255
# With fewer columns than the 8 by 8 of a small image, such values are there by chance.
LEAST_PIXELS = 64

# Rounding turns a face by under a degree, so only the rows nearest to it can change sides.
NEAR_SHARE = 1 / 16
# A face is rounded again on so many rows of each side, and then checked on all.
ROWS_AT_RISK = 512
# Each size of a face's largest weight, from 127 down to this, rounds the others differently.
LEAST_WEIGHT = 64
# If all of them err, the best offset is sought for so many that overlap least.
CUTS_TRIED = 8
# A face that no size suits is solved again for the widest gap, to within this share.
GAP_TOLERANCE = 0.05
# Its errors are then made to cancel on the nearest rows, with just the ridge that factoring needs.
FACE_RIDGE = 1e-5
# With more features, the factoring takes too long.
MOST_FEATURES = 1024
# A face's new rounding can free or bind another's, so the wrong rows are gone through again.
SWEEPS = 2
# The rows from which the point is taken that a face turns about.
PIVOT_ROWS = 2048

# A readout. So many rows measure how layer 1's outputs vary together, and how large they get.
MEASURED_ROWS = 8192
# An output of layer 1 or a score saturates at this many times its largest measured size.
OUTPUT_HEADROOM = 4
# Weights start a little under 127, as each takes up the rounding errors of those before it.
STARTING_WEIGHT = 120
# This share of the variance is added, lest those errors be passed on to nearly equal outputs.
READOUT_RIDGE = 1e-3
# The largest measured score is this logit. Votes that outweigh it still fit a gain and a weight.
LARGEST_SCORE = 2**19
# Rounding moves a node of layer 2 by up to about this, times the length of its weights. The
# accurate method leaves that room. At a third of it, rows are lost; at twice, caps are.
READOUT_ROUNDING = 0.012
# The shares of its nodes with which a readout is built again, if its corrections find no room.
SMALLER_READOUTS = (7 / 8, 5 / 8)
# So many blocks of rows go through a rounded readout in one parallel task.
BLOCKS_A_TASK = 16
