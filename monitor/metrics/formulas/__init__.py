"""The formulas of the metrics, in a file for each family."""
