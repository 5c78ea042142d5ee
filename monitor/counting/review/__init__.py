"""Choosing the predictions that a team should review, and weighting their outcomes.

- `design` gives each prediction a relative chance of review, from its class, score and guide.
- `draw` turns those chances and the ids into a sample of a given size, with its weights.
- `weights` puts the weights into the changes that are counted.
- `queue` does all that for a running model, hour by hour, at the pace that `pacing` sets.
"""
