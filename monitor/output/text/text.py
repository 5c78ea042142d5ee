"""A report as plain text for a terminal. Users' names are escaped, so they are only ever text."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rich.cells import cell_len

from monitor.config.types import duration_text
from monitor.core.figure_text import figure_text, percent_text, significant_text
from monitor.metrics.catalog import AVERAGES
from monitor.output.page.headline import RATES
from monitor.output.text.withheld import NOTE, has_figure, hides_scores, if_withheld, withholds
from monitor.queries.figures import top_k_figures

Json = Mapping[str, Any]
_MAX_MATRIX_WIDTH, _MAX_CLASSES, _MAX_CONFUSIONS = 120, 50, 15
_SHOWN_THRESHOLDS = {step / 10 for step in range(1, 10)}
_ACTIVITY_WORDS = {
    "unknown_actuals": "left out for a true class outside the declared ones",
    "ignored": "ignored",
    "held_outcomes": "outcomes with no prediction",
    "duplicate_predictions": "duplicate predictions",
    "duplicate_outcomes": "duplicate outcomes",
    "corrections": "corrections",
    "assumed_outcomes": "outcomes assumed",
}


def escaped(name: str) -> str:
    """A name with an escape in place of each character that a terminal would act on or hide."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in name)


def render(report: Json) -> str:
    """A report as text. If it has the key `segments`, each segment gets a table too."""
    sections = [
        _heading(report),
        _warnings(report),
        _matrix(report),
        _adjusted_matrix(report),
        _per_class(report),
        _amounts(report),
        _overall(report),
        _thresholds(report),
        _advice(report),
        _delays(report),
        _guide(report.get("review", {}).get("guide")),
        _reviewers(report.get("activity", {})),
        *(_segment(name, reports, report) for name, reports in report.get("segments", {}).items()),
        _examples(report.get("examples")),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def table(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """The lines of a table. The first `left` columns are aligned left, and the others right."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(index: int, cell: str) -> str:
        space = " " * (widths[index] - cell_len(cell))
        return cell + space if index < left else space + cell

    return ["  " + "  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows]


class Confusion(NamedTuple):
    """A cell off the diagonal of a confusion matrix. The classes are given by their indexes."""

    pairs: int
    actual: int
    predicted: int


def confusions(matrix: Sequence[Sequence[int]]) -> list[Confusion]:
    """The cells off a matrix's diagonal that have any pairs."""
    return [
        Confusion(pairs, actual, predicted)
        for actual, row in enumerate(matrix)
        for predicted, pairs in enumerate(row)
        if pairs and actual != predicted
    ]


def _figure(figures: Json, name: str, interval: bool = True) -> str:
    """One figure of a section of a report, with its interval, or its range if it is withheld."""
    if (value := figures.get(name)) is None:
        return if_withheld(figures, name) or "-"
    ends = figures.get(f"{name}_interval") if interval else None
    if not ends:
        return figure_text(value)
    return f"{figure_text(value)} [{figure_text(ends[0])}, {figure_text(ends[1])}]"


def _figure_with_bin_error(figures: Json, name: str) -> str:
    """A figure of the scores, with the most that counting them in bins can have moved it."""
    bound = math.ceil((figures.get(f"{name}_error_bound") or 0) * 1e4) / 1e4
    is_bounded = bound and figures.get(name) is not None
    return _figure(figures, name, interval=False) + (
        f"   ± {figure_text(bound, 4)} from bins" if is_bounded else ""
    )


def _heading(report: Json) -> list[str]:
    keys = ("model", "version", "positive")
    title = ", ".join(f"{key} {escaped(report[key])}" for key in keys if report.get(key))
    counts = [f"{report['pairs']:,} pairs", f"{report['awaiting_outcome']:,} awaiting an outcome"]
    counts.append(f"coverage {percent_text(report['coverage'])}")
    if report["assumed_share"]:
        counts.append(f"{percent_text(report['assumed_share'])} of pairs assumed")
    activity = report.get("activity", {})
    activity = activity | activity.get("events", {})
    joined = [
        f"{words}: {activity[key]:,}" for key, words in _ACTIVITY_WORDS.items() if activity.get(key)
    ]
    return list(filter(None, [title[:1].upper() + title[1:], ", ".join(counts), ", ".join(joined)]))


def _warnings(report: Json) -> list[str]:
    """The report's warnings, then the first one of each other kind that a segment value has."""
    messages = {warning["code"]: warning["message"] for warning in report["warnings"]}
    for segment, reports in report.get("segments", {}).items():
        for value, of_value in reports.items():
            for warning in of_value["warnings"]:
                messages.setdefault(
                    warning["code"], f"Where {segment} is {value}: {warning['message']}"
                )
    lines = [f"Warning ({code}): {escaped(message)}" for code, message in messages.items()]
    return lines + [NOTE] * withholds(report)


def _quantity(value: float | None) -> str:
    """A count, or a sum of weights or amounts."""
    return significant_text(value, 4)


def _grid(report: Json, key: str) -> list[str]:
    """One of a report's matrices as a table, or no lines if it is too wide for a terminal."""
    if len(names := list(map(escaped, report["classes"]))) > _MAX_CLASSES:
        return []
    rows = [[name, *map(_quantity, row)] for name, row in zip(names, report[key], strict=True)]
    lines = table([["actual \\ predicted", *names], *rows])
    return lines if len(names) <= 3 or cell_len(lines[0]) <= _MAX_MATRIX_WIDTH else []


def _adjusted_matrix(report: Json) -> list[str]:
    if not report["adjusted_by"]:
        return []
    title = f"Adjusted for {' and '.join(report['adjusted_by'])}, as are the ratios below"
    return [title, *_grid(report, "adjusted_matrix")]


def _guide(guide: Json | None) -> list[str]:
    if not guide:
        return []
    title = (
        f"The guide agrees with the reviewers on {_figure(guide, 'agreement')} of all cases, "
        f"judging by {guide['reviews']:,} reviews"
    )
    shares = [item for item in guide["per_class"].items() if item[1] is not None][:_MAX_CLASSES]
    rows = [[escaped(name), figure_text(share)] for name, share in shares]
    return [title, *table([["reviewers' class", "guide agrees"], *rows])]


def _reviewers(activity: Json) -> list[str]:
    if (share := activity.get("reviewer_agreement")) is None:
        return []
    return [
        f"Two reviewers of the same case agree {percent_text(share)} of the time, judging by "
        f"{activity['opinion_pairs']:,} pairs of opinions. "
        f"Cases that are tied, and wait for one more: {activity['tied_cases']:,}"
    ]


def _amounts(report: Json) -> list[str]:
    classes = [item for item in report["per_class"].items() if has_figure(item[1], "amount_missed")]
    if len(classes) > _MAX_CLASSES:
        classes = sorted(classes, key=lambda item: -(item[1]["amount_missed"] or 0))[:_MAX_CLASSES]
    keys = ("amount_precision", "amount_recall")
    rows = [
        [
            escaped(name),
            *(_figure(figures, key) for key in keys),
            if_withheld(figures, "amount_missed") or _quantity(figures["amount_missed"]),
        ]
        for name, figures in classes
    ]
    head = ["class", "precision", "recall", "missed"]
    return ["By amount", *table([head, *rows], left=3)] if rows else []


def _matrix(report: Json) -> list[str]:
    if report["matrix"] is None:
        return []
    if lines := _grid(report, "matrix"):
        return ["Confusion matrix (rows are actual, columns predicted)", *lines]
    names, matrix = list(map(escaped, report["classes"])), report["matrix"]
    worst = sorted(confusions(matrix), key=lambda confusion: -confusion.pairs)[:_MAX_CONFUSIONS]
    rows = [[names[actual], names[predicted], f"{pairs:,}"] for pairs, actual, predicted in worst]
    return [
        f"Most frequent confusions of {len(names):,} classes (--format json has the whole matrix)",
        *table([["actual", "predicted", "pairs"], *rows], left=2),
    ]


def _per_class(report: Json) -> list[str]:
    classes = list(report["per_class"].items())
    title = "Classification report, with 95% intervals"
    if len(classes) > _MAX_CLASSES:
        title += f": the {_MAX_CLASSES} of {len(classes):,} classes that have the most errors"
        classes.sort(key=lambda item: -item[1]["false_positives"] - item[1]["false_negatives"])
    has_auc_per_class = len(classes) > 2 or report["matrix"] is None
    extra = ["roc_auc"] if has_figure(report["macro"], "roc_auc") and has_auc_per_class else []
    extra += ["coverage"] if report["coverage"] not in (None, 1) else []

    def row(name: str, figures: Json, support: int) -> list[str]:
        rates = (_figure(figures, rate) for rate in RATES)
        return [
            name,
            *rates,
            *(_figure_with_bin_error(figures, key) for key in extra),
            f"{support:,}",
        ]

    rows = [
        row(escaped(name), of_class, of_class["support"])
        for name, of_class in classes[:_MAX_CLASSES]
    ]
    support = sum(figures["support"] for _, figures in classes)
    rows += [row(f"{kind} average", report[kind], support) for kind in AVERAGES]
    head = ["class", *RATES, *extra, "support"]
    return [title, *table([head, *rows], left=len(head) - 1)]


def _top_k(report: Json) -> dict[str, str]:
    """The title of each top-k accuracy that a report has, by the metric's name."""
    return {f"top_{k}_accuracy": f"top-{k} accuracy" for k in report.get("top_k_accuracy", ())}


def _overall(report: Json) -> list[str]:
    baseline = f"   majority baseline {_figure(report, 'majority_baseline')}"
    rows = [["accuracy", _figure(report, "accuracy") + baseline]]
    always = {"balanced_accuracy": "balanced accuracy", "mcc": "MCC", "kappa": "kappa"}
    if report["matrix"] is None:
        rows, always = [], {"accuracy": "accuracy (exact matches)", "hamming_loss": "Hamming loss"}
    rows += [[words, _figure(top_k_figures(report), key)] for key, words in _top_k(report).items()]
    rows += [[words, _figure(report, key)] for key, words in always.items()]
    scored = {"roc_auc": "ROC AUC", "average_precision": "average precision"}
    scored |= {"brier_score": "Brier score"}
    rows += [
        [label, _figure_with_bin_error(report, key)]
        for key, label in scored.items()
        if has_figure(report, key)
    ]
    lines = ["Overall", *table(rows, left=2)]
    if basis := report.get("estimated"):
        rates = ", ".join(f"{rate} {_figure(report, f'estimated_{rate}')}" for rate in RATES)
        lines += ["", f"Estimated for the {basis['predictions']:,} that await an outcome: {rates}"]
        lines.append(f"  {basis['blind_spot']}")
    return lines


def _threshold_row(row: Json) -> list[str]:
    errors = (_quantity(row[key]) for key in ("false_positives", "false_negatives"))
    return [str(row["threshold"]), *(_figure(row, rate) for rate in RATES), *errors]


_THRESHOLD_HEAD = ["threshold", *RATES, "false positives", "false negatives"]


def _thresholds(report: Json) -> list[str]:
    if hides_scores(report):
        return ["Thresholds and advice are withheld too, since they rest on the same outcomes."]
    rows = [row for row in report["thresholds"] if row["threshold"] in _SHOWN_THRESHOLDS]
    if not rows:
        return []
    title = f"Thresholds on the score of {escaped(report['threshold_class'])}"
    return [title, *table([_THRESHOLD_HEAD, *map(_threshold_row, rows)], left=0)]


def _advice(report: Json) -> list[str]:
    if not (advice := report["threshold_advice"]):
        return []
    goals = {name: f"{value:g}" for name, value in advice["goals"].items()}
    aims = {
        "best_fbeta": "best F{beta}",
        "best_precision": "best precision, recall >= {required_recall}",
        "best_recall": "best recall, precision >= {required_precision}",
        "lowest_cost": "lowest cost, FP {false_positive_cost} : FN {false_negative_cost}",
    }
    unmet = ["-"] * len(_THRESHOLD_HEAD)
    rows = [
        [aim.format_map(goals), *(_threshold_row(advice[key]) if advice[key] else unmet)]
        for key, aim in aims.items()
    ]
    return ["Threshold advice", *table([["goal", *_THRESHOLD_HEAD], *rows])]


def _delays(report: Json) -> list[str]:
    delays = report.get("delays")
    # The delays are shown only when the figures are corrected for them.
    if not (delays and delays["per_class"] and "delay" in report["adjusted_by"]):
        return []
    lines = []
    for name in [report["positive"]] if report["positive"] else report["classes"][:_MAX_CLASSES]:
        of_class, keys = (
            delays["per_class"][name],
            ("hits", "misses", "false_positives", *RATES[:2]),
        )
        rows = [
            [duration_text(row["after_seconds"]), *(_figure(row, key) for key in keys)]
            for row in of_class["arrived"]
        ]
        lines += [
            f"Outcome delay of {escaped(name)}, "
            f"from {of_class['hits']:,} hits and {of_class['misses']:,} misses",
            "  The share that has arrived, and what predictions of that age read uncorrected",
            *table([["age", *(key.replace("_", " ") for key in keys)], *rows], left=0),
        ]
    return lines


def _segment(name: str, reports: Mapping[str, Json], whole: Json) -> list[str]:
    """A table with a row for each value of one segment, the largest first."""
    positive = whole["positive"]
    rows = []
    for value, report in sorted(reports.items(), key=lambda item: (-item[1]["pairs"], item[0])):
        figures = report["per_class"][positive] if positive else report["macro"]
        rates = (_figure(figures, rate) for rate in RATES)
        accuracy = _figure(report, "accuracy", interval=False)
        top_k = (_figure(top_k_figures(report), key, interval=False) for key in _top_k(whole))
        rows.append([escaped(value), *rates, accuracy, *top_k, f"{report['pairs']:,}"])
    subject = f"the class {escaped(positive)}" if positive else "macro averages"
    head = ["value", *RATES, "accuracy", *_top_k(whole).values(), "pairs"]
    return [f"By {escaped(name)} ({subject})", *table([head, *rows], left=len(head) - 1)]


def _examples(examples: Sequence[Json] | None) -> list[str]:
    """A table of wrong pairs, without the columns that none has."""
    if not examples:
        return [] if examples is None else ["There are no wrong pairs."]
    keys = ("actual", "prediction", "id", "timestamp", "score")
    segments = list(dict.fromkeys(name for example in examples for name in example["segments"]))
    columns = [(key, [example[key] for example in examples]) for key in keys]
    columns += [
        (name, [example["segments"].get(name) for example in examples]) for name in segments
    ]
    columns += [(key, [example[key] for example in examples]) for key in ("file", "row")]
    shown = [
        [escaped(name), *("-" if value is None else escaped(str(value)) for value in values)]
        for name, values in columns
        if any(value is not None for value in values)
    ]
    rows = list(zip(*shown, strict=True))
    return ["The newest wrong pairs of each cell", *table(rows, left=len(shown) - 1)]
