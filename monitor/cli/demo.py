"""Not built yet."""


def demo() -> None:
    """Not built yet."""
    raise SystemExit("not built yet")
