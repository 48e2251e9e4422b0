"""The change between two models, and the gate. Start with `change`."""
