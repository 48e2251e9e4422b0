"""What all accumulators and results share.

`Counted` is frozen counts and the classes that are shown of them. `Result` lets those be narrowed,
added and stored, `Scored` reads scores from them by name, and `Grouped` is both, with groups.
"""
