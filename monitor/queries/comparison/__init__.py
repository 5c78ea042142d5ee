"""Decides whether a candidate version of a model is better than a baseline version.

Start at `compare`. It cuts both versions' counts into the same blocks of time (`blocks`), estimates
the difference and its interval (`paired_blocks`), and widens that interval if the versions had
different traffic (`comparability`, `traffic_mix`).
"""
