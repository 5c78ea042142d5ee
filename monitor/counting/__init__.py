"""From joined events to counts, and what keeps them up to date."""
