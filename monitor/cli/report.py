"""Not built yet."""


def report() -> None:
    """Not built yet."""
    raise SystemExit("not built yet")
