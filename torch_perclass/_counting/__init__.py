"""Inputs to decisions to counts, on the CPU path or the device path."""
