"""The decoder of each file format."""
