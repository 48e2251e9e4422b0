"""Sizes at which one way of counting overtakes another. None of them changes a count."""

# The CPU path
FEW_SAMPLES = 2**13  # below this, the number of calls is the cost
SAMPLE_BLOCK = 2**18  # samples that fit the cache
THREADED_SAMPLES = 2**16  # above this, a second thread pays
FEW_LABELS = 32  # below this, a multilabel row is too short for a vector loop

# Its argmax
FEW_SCORES = 2**12  # below this, the number of calls is the cost
ARGMAX_BLOCK = 2**18  # scores that fit the cache
LONG_ROW = 56  # classes, from which a row fills NumPy's vector loop
POOLED_CLASSES = 8  # classes, from which pooling a whole image beats copying blocks of it

# Its histogram
FEW_CELLS = 6  # up to this, a vectorised pass for each cell beats one scalar pass
PAIR_BLOCK = 2**18  # pairs of samples, or counts of them, that fit the cache

# The device path
RANK_BLOCK = 2**19  # scores that top_k compares at a time
