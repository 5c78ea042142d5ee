"""The version of evalmon."""

VERSION = "0.1.0"
