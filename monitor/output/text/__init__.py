"""Reports and answers as sentences and tables."""
