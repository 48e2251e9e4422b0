"""The accumulators, over one shared life cycle."""
