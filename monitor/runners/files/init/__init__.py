"""`evalmon init`: from some logs to a short config."""
