"""The accurate method's constants, each with its reason."""

# Planes.
SAMPLE = 8192  # So many rows are enough to draw planes from.
MOST_PLANES = 2560  # Past this, accuracy hardly rises and the readout's cost does.
LEAST_PLANES = 16  # With fewer, the compact network is the better use of the nodes.
PAIRS_A_COLUMN = 192  # In few dimensions, further planes repeat the first ones.
LEAST_PAIRS = 256  # Small sets need this many for a smooth border.
RIVALS = 1024  # A row's rival is the nearest among so many, which varies the pairs.
ANCHORS = 64  # So many rows share one draw of rivals, and with it one matrix product.
DIRECTIONS = 128  # Past this many principal directions, a pair's difference is mostly noise.
CUTS = 6  # So many thresholds along a column can flatten a heavy tail.
CUT_WEIGHT = 0.5  # The cuts' outputs are this long against the pairs', so they are penalised more.

# The readout.
BLOCK = 2048  # So many rows make a task worth a thread.
BIAS_FEATURE = 0.3  # The constant feature is large, so that the bias is barely penalised.
STEPS = 10  # After so many conjugate-gradient steps, the working set is out of date.
WORKING_SETS = 4  # More do not change the held-out loss.
NEAR = 0.6  # Rows whose lead passes 1 by less than this may soon fall short.
OUTSIDE = 0.05  # The fit ends once only this share of the loss lies outside the working set.

# Validation.
FOLDS = 5  # A fifth is held out, so the penalty found also suits all rows.
ENOUGH_HELD = 2000  # So many held-out rows tell penalties apart.
LEAST_HELD = 10  # Fewer tell nothing.
MOST_KEPT = 160_000_000  # 640 MB of features. Rows past this are corrected, but not fitted.
PENALTIES = tuple(4.0**-k for k in range(-1, 8))  # Falling, so each fit starts from the last.
NO_BETTER = 0.02  # A loss this share above the best one is more than noise.
BLUR = 0.25  # A held-out row is partly wrong while its lead is this near 0, which smooths the loss.
WORTH_NODES = 1 / 2000  # The least gain in accuracy that the readout's nodes have to buy.
MOST_FOR_COMPACT = 2**22  # Rows times columns. With more, a trial build takes too long.

# Corrections. Heights are such that the mean row is at 0 and a cap's own rows at 1 or above.
LEAST_LEAD = 1 / 32  # A smaller lead would not outlast the leak of the corrections.
ACTIVATION_ERROR = 2.0**-18  # Above what the proof allows any activation.
NOISE_FACTOR = 1.25  # The scores that are measured here are rounded too.
MOST_HEIGHTS = 2**28  # Rows times caps, since each try at a cap is checked on all rows.
RIDGE = 1e-5  # Limits the whitening, and with it the weights that the proof has to carry.
RANK_A_ROW = 96  # A cap stays tight if it has one row for this many directions of the features.
FEW_CAPS = 192  # Up to this many rows get a cap each, which is the tightest.
CAP_ROUNDS = 3  # After so many tries with more rivals, halving a group is quicker.
NEW_RIVALS = 24  # So many of the highest rows a try keep its plane problem small.
HIGHEST_RIVAL = 0.8  # Leaves a gap under the cap for rounding.
CAP_START = 0.95  # Close to its rows, so that few unseen rows pass it.
BATCH = 16  # So many caps share one read of the Cholesky factor,
PASS = 128  # and so many one pass over the rows.

# Layers.
BOUNDED_GAIN = 1.5  # tanh(gain * u) bends within the rows, where u has deviation 1.
LEVEL = 16.0  # An unbounded activation is used up to this height at u = 1, so its bend is sharp.
LOWEST_SCORE = -1.0  # Scores sum to 0, so the best one is never near this.
