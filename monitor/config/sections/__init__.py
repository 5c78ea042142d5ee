"""The sections of a config, and the checks between them."""
