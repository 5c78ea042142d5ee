"""Checks on learned classes: two names for one class, and a name that is no class."""

import re
from collections import Counter
from collections.abc import Mapping
from itertools import compress

import numpy as np

from monitor.core.errors import listed, quoted
from monitor.counting.counts.bins import EDGES
from monitor.counting.counts.cells import CLASS_SCORES
from monitor.events.values import shell_word
from monitor.metrics.window_stats import Doubt, WindowStats
from monitor.metrics.withholding import TOLERANCE
from monitor.queries.warnings.missing_values import may_be_missing
from monitor.queries.warnings.moved_classes import with_classes_moved
from monitor.queries.warnings.scope import Scope

# Fewer pairs than this may all be errors of a model that is merely poor.
_MANY = 20
_MAX_ALIASES_SHOWN = 50
# Columns that are worked out from the classes' scores, or are some other score.
_STATISTIC = re.compile(
    r"sum|total|max|min|mean|avg|std|raw|top1?|best|margin|diff|gap|entropy|conf(idence)?", re.I
)
# How far rounding and binning can move the mean sum of a row's probabilities.
_SUM_ERROR = 0.01


def disjoint_classes(scope: Scope) -> Doubt | None:
    """Whether the predictions have names for the classes that the outcomes do not share."""
    stats = scope.stats.counted
    actual, predicted = _one_sided(stats)
    if scope.declared or not (actual.any() and predicted.any()):
        return None
    names = stats.classes.names
    all_differ = _are_disjoint(stats) and _are_disjoint(scope.lifetime_stats)
    candidates = actual & ~np.array([may_be_missing(name) for name in names])
    if all_differ and candidates.sum() < predicted.sum():
        candidates = actual
    matches = _likely_matches(stats, candidates, predicted)
    if not all_differ:
        matches = [
            (row, column, pairs)
            for row, column, pairs in matches
            if 2 * pairs >= max(2 * _MANY, stats.support[0, row], stats.predicted[0, column])
        ]
        if not matches or np.count_nonzero(stats.support + stats.prediction_counts) <= 2:
            return None
    aliases = {names[column]: names[row] for row, column, _ in matches}
    message = (
        f"Only predictions have {listed(compress(names, predicted), 5)} and only outcomes have "
        f"{listed(compress(names, actual), 5)}, so none of those is ever right. If they are "
        f"spellings of the same classes, list them all under `aliases` ({alias_flags(aliases)}). "
        "If they are different classes, declare all the `classes` (--classes)."
    )

    def readings(stats: WindowStats) -> list[WindowStats]:
        return [stats, with_classes_moved(stats, aliases)]

    return Doubt("disjoint_classes", message, None if all_differ else readings)


def alias_flags(aliases: Mapping[str, str]) -> str:
    """The flags to paste for some aliases."""
    # Some of the flags without the rest would lead to a wrong figure.
    if not 0 < len(aliases) <= _MAX_ALIASES_SHOWN:
        return "--alias VALUE=CLASS"
    flags = (f"--alias {shell_word(f'{alias}={name}')}" for alias, name in sorted(aliases.items()))
    return f"the pairs suggest {' '.join(flags)}"


def _likely_matches(
    stats: WindowStats, rows: np.ndarray, columns: np.ndarray
) -> list[tuple[int, int, int]]:
    """Guess which predicted class is another spelling of which actual class, one to one.

    `rows` and `columns` mark the actual and the predicted classes to match. Each match is the index
    of the actual class, that of the predicted class, and their number of pairs.

    The cells that most exceed their count by chance are matched first. Taking the fullest cells
    would mislead, since a common class has the most pairs under every prediction. Only the cells in
    use are looked at, because the whole matrix could be vast.
    """
    index, width = stats.index, len(rows)
    wanted = rows[index.actual] & columns[index.predicted]
    cells, place = np.unique((index.actual * width + index.predicted)[wanted], return_inverse=True)
    sizes = np.bincount(place, stats.paired.count[wanted])
    actual, predicted = np.divmod(cells, width)
    by_chance = stats.support[0, actual] * stats.predicted[0, predicted] / stats.pairs[0]
    free_rows, free_columns, matches = rows.copy(), columns.copy(), []
    for cell in np.argsort(by_chance - sizes, kind="stable").tolist():
        row, column = int(actual[cell]), int(predicted[cell])
        if free_rows[row] and free_columns[column]:
            free_rows[row] = free_columns[column] = False
            matches.append((row, column, int(sizes[cell])))
    if free_rows.sum() == free_columns.sum() == 1:
        matches.append((int(free_rows.argmax()), int(free_columns.argmax()), 0))
    return matches


def _one_sided(stats: WindowStats) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the classes that are only ever actual, and of those that are only predicted."""
    actual, predicted = stats.counted.support[0] > 0, stats.prediction_counts[0] > 0
    return actual & ~predicted, predicted & ~actual


def _are_disjoint(stats: WindowStats) -> bool:
    """Whether there are several actual and several predicted classes, and none is both."""
    actual = _one_sided(stats)[0]
    whole = stats.counted.support[0, actual].sum() == stats.counted.support[0].sum()
    return bool(whole and actual.sum() > 1 and (stats.counted.predicted[0] > 0).sum() > 1)


def classes_differ_in_case(scope: Scope) -> Doubt | None:
    """Whether names such as `Yes` and `yes` are stored as two classes.

    An earlier release may have stored them so, or both may once have been declared. They cannot be
    merged in the store, because predictions that await an outcome hold the code of each.
    """
    names = () if scope.declared else scope.stats.classes.names
    uses = Counter(name.casefold() for name in names)
    if len(uses) == len(names) or not scope.model:
        return None
    stats, config = scope.stats.counted, scope.model.config
    used = compress(names, stats.support[0] + stats.prediction_counts[0] > 0)
    first: dict[str, str] = {}
    aliases = {}
    for name in (name for name in used if uses[name.casefold()] > 1):
        if name != (kept := first.setdefault(name.casefold(), config.class_named(name) or name)):
            aliases[name] = kept
    if not aliases:
        return None
    settled = all(config.class_named(alias) == name for alias, name in aliases.items())
    alias, name = next(iter(aliases.items()))
    message = (
        f"{quoted(alias)} and {quoted(name)} differ only in letter case, but are stored apart. "
    )
    if settled:
        message += f"The figures of both are under {quoted(name)}."
    else:
        message += "If they are one class, list one under `aliases`. If not, declare `classes`."

    def readings(stats: WindowStats) -> list[WindowStats]:
        return [with_classes_moved(stats, aliases), *([] if settled else [stats])]

    return Doubt("classes_differ_in_case", message, None if stats.multilabel else readings)


def score_of_no_class(scope: Scope) -> Doubt | None:
    """Whether a column such as `score_total` has become a class."""
    stats = scope.stats.counted
    if scope.declared or (stats.support[0] > 0).all():
        return None
    if not len((cells := stats.cells(CLASS_SCORES)).count):
        return None
    suspects = np.isin(stats.classes.codes, cells.column) & (scope.lifetime_stats.support[0] == 0)
    if not (names := list(compress(stats.classes.names, _stray_scores(stats, suspects)))):
        return None
    flags = " ".join(f"--ignore {shell_word(name)}" for name in names)
    message = (
        f"{listed(names, 5)} has a score and so is counted as a class, but is in no outcome. If "
        f"that score is not a class's, list the name under `ignore` ({flags}). If it is, declare "
        "all the `classes` (--classes)."
    )
    # A stray score that was the highest has taken the place of the real prediction.
    has_predicted = any(stats.prediction_counts[0, stats.classes.names.index(n)] for n in names)
    over_classes = ("accuracy", "hamming_loss", "micro_", "macro_")

    def concerns(key: str, scored: bool) -> bool:
        return key.startswith(over_classes) if stats.multilabel else scored or has_predicted

    return Doubt("score_of_no_class", message, concerns=concerns)


def _stray_scores(stats: WindowStats, suspects: np.ndarray) -> np.ndarray:
    """Of the classes that have scores and are never true, those that are probably no classes.

    A real class may be missing from the outcomes, and to ignore it would flatter the model. So the
    signs are tried from the surest to the weakest, and only the first that fits is used.
    """
    named = suspects & [bool(_STATISTIC.fullmatch(name)) for name in stats.classes.names]
    if named.any() or not suspects.any():
        return np.asarray(named)
    often = suspects & (stats.fp[0] >= max(_MANY, TOLERANCE * stats.pairs[0]))
    if stats.multilabel:
        return np.asarray(often)
    # The probabilities of real classes add up to no more than 1.
    cells, codes = stats.cells(CLASS_SCORES), list(stats.classes.codes)
    totals = np.bincount(cells.column, cells.count * EDGES[cells.bin - 1], max(codes) + 1)[codes]
    means = totals / max(stats.pairs[0], 1)
    if (excess := means.sum() - 1) <= TOLERANCE:
        return np.asarray(named)
    if (explains := suspects & (abs(means - excess) <= _SUM_ERROR)).any():
        return np.asarray(explains)
    if abs(means[suspects].sum() - excess) <= _SUM_ERROR:
        return suspects
    return np.asarray(often)
