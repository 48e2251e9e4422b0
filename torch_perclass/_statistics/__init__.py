"""Intervals and tests, all on the CPU. Start with `units`.

`Units` hold the counts of whatever is independent. They become dense `Sets`, which the jackknife
leaves out in turn and the permutation test swaps. SciPy is imported where it is used, so that
`update` and `compute` never load it.
"""
