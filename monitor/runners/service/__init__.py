"""The running process and its HTTP routes."""
