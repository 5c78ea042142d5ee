"""Not built yet."""


def backup() -> None:
    """Not built yet."""
    raise SystemExit("not built yet")


def restore() -> None:
    """Not built yet."""
    raise SystemExit("not built yet")
