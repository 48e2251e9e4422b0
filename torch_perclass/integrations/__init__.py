"""Entry points for frameworks: `integrations.lightning` and `integrations.transformers`."""
