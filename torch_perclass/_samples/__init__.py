"""On which samples: `PerClassSamples`, and its result `Samples`."""
