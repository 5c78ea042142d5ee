"""Not built yet."""


def send() -> None:
    """Not built yet."""
    raise SystemExit("not built yet")
