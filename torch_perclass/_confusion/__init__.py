"""Which classes fail: `PerClassMetrics`, and its result `Scores`."""
