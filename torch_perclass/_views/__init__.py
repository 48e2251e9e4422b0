"""The views: all that reports, plots and exports may know of a result. Start with `view`."""
