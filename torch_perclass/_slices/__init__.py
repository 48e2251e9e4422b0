"""A result for each part of the data."""
