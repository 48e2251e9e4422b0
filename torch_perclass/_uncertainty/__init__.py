"""Confidence intervals and tests, over independent samples and over groups. All on the CPU."""
