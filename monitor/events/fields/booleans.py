"""Two spellings of one class: true and false beside 1 and 0, or another letter case."""

from collections.abc import Collection, Mapping

TWINS = {"0": "false", "1": "true", "false": "0", "true": "1"}
OPPOSITES = {"0": "1", "1": "0", "false": "true", "true": "false"}


def twin(name: str) -> str:
    """A class's other spelling, or its name if it has only one."""
    return TWINS.get(name, name)


def spelling(
    name: str, known: Collection[str | None], by_casefold: Mapping[str, str] | None = None
) -> str:
    """A class's name beside those already `known`. The spelling that came first stays.

    A caller with many classes can give them `by_casefold` too, which saves a search.

    >>> spelling("true", {"1"}), spelling("false", {"1"}), spelling("true", {"spam"})
    ('1', '0', 'true')
    >>> spelling("YES", {"Yes"}), spelling("yes", {"Yes", "yes"})
    ('Yes', 'yes')
    """
    if name in known:
        return name
    if name not in TWINS:
        folded = name.casefold()
        if by_casefold is not None:
            return by_casefold.get(folded, name)
        return min((each for each in known if each and each.casefold() == folded), default=name)
    other = TWINS[name]
    if other in known or (OPPOSITES[other] in known and OPPOSITES[name] not in known):
        return other
    return name
