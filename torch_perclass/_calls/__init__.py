"""The calls that take whole arrays, a loader, or several results."""
