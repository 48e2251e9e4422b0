"""Counting with NumPy, which is faster than torch for a batch on the CPU.

The time of a small batch goes to the number of calls. That of a large one goes to the argmax, to
narrowing int64 labels, and to the histogram, which is a scalar loop on one thread. No count changes
until the whole batch has been checked, so its cell indices are held until then: one to four bytes a
sample, or twice that with `keep_matrix=False`.
"""

from . import argmax, bins, large, samples, small

__all__ = ["argmax", "bins", "large", "samples", "small"]
