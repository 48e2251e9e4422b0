"""From counts to scores: the formulas, their names, the averages, and the areas of curves."""
