"""The code that takes a batch from `update` to the counts, shared by all kinds of count.

Start with `read` and `update` in `dispatch`. The terms *tally*, *cell*, *place* and *slot* are
defined in `_schema/layout.py`. The *host* is the CPU, where NumPy can do the counting (`host/`).
"""
