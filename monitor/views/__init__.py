"""Reports for people: text and HTML."""
