"""The questions that can be asked of a snapshot: reports, series, explanations, comparisons."""
