"""Sizes at which one way of counting becomes faster than another. None of them changes a count."""

# NumPy on the CPU
FEW_SAMPLES = 2**13  # up to this many samples, the time depends on the number of calls
SAMPLE_CHUNK = 2**18  # samples that fit the cache
GROUP_SAMPLES = 2**12  # from this many samples per group, count one group at a time
FEW_LABELS = 32  # below this, a multilabel row is too short for a vector loop

# The argmax in NumPy
FEW_SCORES = 2**12  # up to this many scores, the time depends on the number of calls
ARGMAX_CHUNK = 2**18  # scores that fit the cache
LONG_ROW = 56  # from this many classes, a row fills NumPy's vector loop
POOLED_CLASSES = 8  # from this many classes, pooling a whole image beats copying chunks of it

# The histogram in NumPy
FEW_CELLS = 6  # up to this, a vectorised pass for each cell beats one scalar pass

# Looking up users' own labels in NumPy
FEW_VALUES = 8  # up to this, a vectorised pass for each label beats a table
VALUE_SPAN = 2**15  # the table fits the cache if the labels lie at most this far apart

# Torch, on any device
RANK_CHUNK = 2**19  # scores that top_k compares at a time, on either path
TABLE_CLASSES = 1024  # up to this, the lookup table takes at most about 4 MiB
KEPT_RANGE = 2**15  # the length of an arange that is kept on the device, to save making one
LANES = 32  # one for each thread of a warp
LANE_BYTES = 4 * 2**20  # the most memory that all lanes together may take
LANE_SAMPLES = 2**12  # with fewer samples, spreading them over lanes costs more than it saves

# The result of one batch, from metric(preds, target)
SPARSE_CELLS = 2**16  # it is sparse if the cells outnumber the samples by more than this

# Curves
CPU_SCORE_CHUNK = 2**17  # scores that fit the cache with their bins
SCORE_CHUNK = 2**22  # scores that keep a GPU busy
