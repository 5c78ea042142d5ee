"""HTML: the live page, the same page saved as one file, and charts."""
