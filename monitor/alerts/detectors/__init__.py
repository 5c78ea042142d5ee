"""Sequential alert rules (`falls_below` and `detector`), which gather evidence of a fall over time.

`trials` reads a metric as a sequence of successes and failures. A `Detector` tests one such
sequence for a rise in the failure rate, and `SequentialRule` keeps a detector for each slice and
class that a rule covers. Start with those three.
"""
