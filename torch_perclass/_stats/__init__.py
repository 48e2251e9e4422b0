"""Counts to scores, averages and intervals, behind the view that readers use."""
