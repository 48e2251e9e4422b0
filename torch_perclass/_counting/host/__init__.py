"""Counting with NumPy, which is faster than torch for a batch on the CPU."""

from . import argmax, bins, large, samples, small

__all__ = ["argmax", "bins", "large", "samples", "small"]
