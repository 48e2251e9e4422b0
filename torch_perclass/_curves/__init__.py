"""At what threshold: `PerClassCurves`, its result `Curves`, and operating points."""
