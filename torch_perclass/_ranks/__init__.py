"""The sum over ranks, and the padding of distributed loaders."""
