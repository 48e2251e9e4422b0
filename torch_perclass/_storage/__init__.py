"""JSON, checkpoints and pickles, in every released format."""
