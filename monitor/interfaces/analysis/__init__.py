"""`report`, `explain` and `compare`, as both Python and the command line run them."""
