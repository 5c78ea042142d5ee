"""The live page, its twin in one saved file, and other HTML."""
