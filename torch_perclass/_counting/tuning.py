"""Sizes at which one way of counting overtakes another. None of them changes a count."""

# NumPy on the CPU
FEW_SAMPLES = 2**13  # below this, the number of calls is the cost
SAMPLE_BLOCK = 2**18  # samples that fit the cache
GROUP_SAMPLES = 2**12  # per group, from which counting group by group pays
FEW_LABELS = 32  # below this, a multilabel row is too short for a vector loop

# Its argmax
FEW_SCORES = 2**12  # below this, the number of calls is the cost
ARGMAX_BLOCK = 2**18  # scores that fit the cache
LONG_ROW = 56  # classes, from which a row fills NumPy's vector loop
POOLED_CLASSES = 8  # classes, from which pooling a whole image beats copying blocks of it

# Its histogram
FEW_CELLS = 6  # up to this, a vectorised pass for each cell beats one scalar pass

# Its search for users' own labels
FEW_VALUES = 8  # up to this, a vectorised pass for each label beats a table
VALUE_SPAN = 2**15  # from the lowest label to the highest, up to which the table fits the cache

# Torch, on any device
RANK_BLOCK = 2**19  # scores that top_k compares at a time, on either path
TABLE_CLASSES = 1024  # up to this, the lookup table takes at most about 4 MiB
KEPT_RANGE = 2**15  # whole numbers that are kept on the device, to spare an arange
LANES = 32  # one for each thread of a warp
LANE_BYTES = 4 * 2**20  # what all lanes together may take
LANE_SAMPLES = 2**12  # below this, a queue costs less than the operation that spreads it

# The call form
SPARSE_CELLS = 2**16  # by how many the cells must outnumber the samples for a sparse result

# Curves
CPU_SCORE_BLOCK = 2**17  # scores that fit the cache with their bins
SCORE_BLOCK = 2**22  # scores that keep a GPU busy
