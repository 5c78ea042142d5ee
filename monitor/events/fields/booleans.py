"""Two spellings of one class: true and false beside 1 and 0, or another letter case."""

from collections.abc import Collection, Mapping

TWINS = {"0": "false", "1": "true", "false": "0", "true": "1"}
OPPOSITES = {"0": "1", "1": "0", "false": "true", "true": "false"}


def twin(name: str) -> str:
    """The other spelling of a boolean class, such as `true` for `1`. Other names are unchanged."""
    return TWINS.get(name, name)


def spelling(
    name: str, known: Collection[str | None], by_casefold: Mapping[str, str] | None = None
) -> str:
    """The name to count a class under: the spelling of it that is already `known`, if any.

    A caller with many classes can pass `by_casefold`, from folded names to known ones, to save a
    search.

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
        return min(
            (candidate for candidate in known if candidate and candidate.casefold() == folded),
            default=name,
        )
    other = TWINS[name]
    if other in known or (OPPOSITES[other] in known and OPPOSITES[name] not in known):
        return other
    return name
