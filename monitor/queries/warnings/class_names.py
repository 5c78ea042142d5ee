"""Checks on the names of learned classes: markup around a class, and lists taken for classes."""

import re
import unicodedata
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache

import numpy as np

from monitor.core.errors import listed, quoted
from monitor.events.fields.label_sets import BRACKETS, items_in_brackets
from monitor.events.values import RowError, shell_word
from monitor.metrics.window_stats import Doubt, WindowStats
from monitor.queries.warnings.classes import alias_flags
from monitor.queries.warnings.moved_classes import with_classes_moved
from monitor.queries.warnings.scope import Scope

# What language models and people put around an answer. Marks that tell real classes apart, as in
# C++, C#, A-, -1, .NET and <=50K, are not among these.
_OPENING = (
    r"""[\s*_`"'\u2018\u201c\u00ab\u300c(\[{]|[-#>\u2022]+\s|<[a-z_]+>|\\boxed"""
    r"|(?:the )?(?:final |correct )?(?:answer|label|class|category|prediction|sentiment|intent)"
    r"[*_]*(?: is\b:?|:)"
)
_CLOSING = r"""[\s*_`"'\u2019\u201d\u00bb\u300d)\]}.!,;:\u3002]|>[a-z_]+/<"""
_BEFORE, _AFTER = (re.compile(f"(?:{marks})*+") for marks in (_OPENING, _CLOSING))
_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d_])[\s_-]+(?=[^\W\d_])")
_SEPARATORS = re.compile(r"[|;,]")
_FLAGS = {"0", "1"}
_MAX_CLASSES_SHOWN = 50


def bare(name: str) -> str:
    """A class's name without markup, and without the differences that a reader would overlook.

    >>> {bare(name) for name in ("**Not spam**", "not_spam.", "Answer: <b>not-spam</b>")}
    {'not spam'}
    """
    text = unicodedata.normalize("NFKC", name).casefold()
    text = "".join(letter for letter in text if unicodedata.category(letter) != "Cf")
    # The end is matched backwards, so that a long run of marks is gone through only once.
    text = _AFTER.sub("", _BEFORE.sub("", text, count=1)[::-1], count=1)[::-1]
    return _BETWEEN_WORDS.sub(" ", text) or name


@lru_cache(64)
def _lookalikes(names: tuple[str, ...]) -> list[list[int]]:
    """The indexes of each group of names that are one when bare, and not by letter case alone."""
    groups = defaultdict(list)
    for index, name in enumerate(names):
        groups[bare(name)].append(index)
    return [group for group in groups.values() if len({names[i].casefold() for i in group}) > 1]


def decorated_classes(scope: Scope) -> Doubt | None:
    """Whether a name such as `**yes**` or `yes.` is counted apart from the class `yes`."""
    names = () if scope.declared else tuple(scope.stats.classes.names)
    if not (groups := _lookalikes(names)):
        return None
    lifetime_stats, used, aliases = (
        scope.lifetime_stats.counted,
        _used(scope.stats),
        dict[str, str](),
    )
    for group in groups:
        kept = max(
            group,
            key=lambda i: (
                lifetime_stats.tp[0, i] > 0,
                lifetime_stats.support[0, i] > 0,
                -len(names[i]),
            ),
        )
        # A name that is ever predicted rightly, beside another that is, is a class of its own.
        others = (i for i in group if i != kept and used[i] and not lifetime_stats.tp[0, i])
        aliases |= {names[index]: names[kept] for index in others if _used(lifetime_stats)[kept]}
    if not aliases:
        return None
    alias, name = next(iter(aliases.items()))
    more = f", and {len(aliases) - 1:,} more names are alike in that way" * (len(aliases) > 1)
    message = (
        f"{quoted(alias)} is counted apart from {quoted(name)}, though only markup, punctuation or "
        f"the form of the letters differs{more}. If they are spellings of the same classes, list "
        f"them under `aliases` ({alias_flags(aliases)}). If they are different classes, declare "
        "all the `classes` (--classes)."
    )

    def readings(stats: WindowStats) -> list[WindowStats]:
        return [stats, with_classes_moved(stats, aliases)]

    return Doubt("decorated_classes", message, None if scope.stats.multilabel else readings)


def lists_as_classes(scope: Scope) -> Doubt | None:
    """Whether lists of classes, such as `a|b`, are each being counted as one class."""
    stats = scope.stats
    names = () if scope.declared or stats.multilabel else tuple(stats.classes.names)
    if not (suspects := _surely_lists(names)):
        return None
    used = _used(stats)
    if not (lists := [names[index] for index in suspects if used[index]]):
        return None
    message = (
        f"{listed(lists, 3)} may be a list of classes, but is counted as one class. If a row can "
        f"have several, {_multilabel_advice(names)}. If each is one class, declare all the "
        "`classes` (--classes)."
    )
    return Doubt("lists_as_classes", message)


def _multilabel_advice(names: tuple[str, ...]) -> str:
    """What to set so that these names are read as lists, which some need the classes for."""
    labels = sorted({item for name in names for item in _items(name)})
    needs_classes = any(
        _SEPARATORS.search(n) and "|" not in n and not _in_brackets(n) for n in names
    )
    if {*labels} <= _FLAGS:
        return "set `multilabel`, and give each place's class in `classes` (--multilabel --classes)"
    if not needs_classes:
        return "set `multilabel` (--multilabel)"
    can_be_typed = len(labels) <= _MAX_CLASSES_SHOWN and not any("," in name for name in labels)
    classes = f" {shell_word(','.join(labels))}" * can_be_typed
    return f"set `multilabel` and `classes` (--multilabel --classes{classes})"


@lru_cache(64)
def _surely_lists(names: tuple[str, ...]) -> list[int]:
    """The indexes of the names that have several items, and something more to show a list.

    A class such as `Sports|Tennis` or `Washington, DC` has several items too. A list is in
    brackets, or its items also occur alone or in another order.
    """
    items = list(map(_items, names))
    alone = {each[0].casefold() for each in items if len(each) == 1}
    orders = defaultdict(set)
    for each in items:
        orders[frozenset(each)].add(tuple(each))

    def is_list(name: str, each: list[str]) -> bool:
        if _in_brackets(name):
            return not _is_interval(each)
        return len(orders[frozenset(each)]) > 1 or alone.issuperset(map(str.casefold, each))

    return [i for i, each in enumerate(items) if len(each) > 1 and is_list(names[i], each)]


def _items(name: str) -> list[str]:
    """The classes that a name would stand for if it were a list."""
    items = name.split("|" if "|" in name else ";" if ";" in name else ",")
    if _in_brackets(name):
        with suppress(RowError):
            items = list(map(str, items_in_brackets(name, "class")))
    return list(filter(None, map(str.strip, items)))


def _in_brackets(name: str) -> bool:
    return name[:1] + name[-1:] in BRACKETS


def _is_interval(items: list[str]) -> bool:
    """Whether a list is two rising numbers, as in the name of a bin such as [0, 10]."""
    with suppress(ValueError):
        return len(items) == 2 and float(items[0]) < float(items[1])
    return False


def _used(stats: WindowStats) -> np.ndarray:
    """A mask of the classes that are in any prediction or outcome."""
    return np.asarray(stats.counted.support[0] + stats.counted.prediction_counts[0] > 0)
