"""The version of evalmon."""

VERSION = "0.2.0"
