"""Entry points for frameworks: `lightning`, `torchmetrics` and `transformers`."""
