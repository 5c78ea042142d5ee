"""Not built yet."""


def worker() -> None:
    """Not built yet."""
    raise SystemExit("not built yet")
