"""True and false beside 1 and 0: two spellings of the same two classes."""

from collections.abc import Container

TWINS = {"0": "false", "1": "true", "false": "0", "true": "1"}
OPPOSITES = {"0": "1", "1": "0", "false": "true", "true": "false"}


def twin(name: str) -> str:
    """A class's other spelling, or its name if it has only one."""
    return TWINS.get(name, name)


def spelling(name: str, known: Container[str | None]) -> str:
    """A class's name beside those already `known`. The spelling that came first stays.

    >>> spelling("true", {"1"}), spelling("false", {"1"}), spelling("true", {"spam"})
    ('1', '0', 'true')
    """
    if name not in TWINS or name in known:
        return name
    other = TWINS[name]
    if other in known or (OPPOSITES[other] in known and OPPOSITES[name] not in known):
        return other
    return name
