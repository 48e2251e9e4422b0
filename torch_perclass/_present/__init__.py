"""Reports, plots, rows and logger keys, all made from a view."""
