"""Alert rules, and the state of each on each slice."""
