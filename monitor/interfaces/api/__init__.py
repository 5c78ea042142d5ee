"""The in-process Python API. Import its classes from `monitor`."""
