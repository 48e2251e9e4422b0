"""What all kinds of count share: the batch, its way into the state, and the tools for that."""
