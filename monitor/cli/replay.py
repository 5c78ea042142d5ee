"""Not built yet."""


def replay() -> None:
    """Not built yet."""
    raise SystemExit("not built yet")
