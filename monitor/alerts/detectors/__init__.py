"""Rules that gather evidence of a fall, trial by trial."""
