"""A comparison's JSON as sentences and a table."""

from collections.abc import Mapping
from typing import Any

from monitor.core.figure_text import figure_text
from monitor.events.values import instant
from monitor.output.page.standalone import period
from monitor.output.text.answer import Answer
from monitor.output.text.withheld import withheld_text
from monitor.queries.analysis import wording


def answer(comparison: Mapping[str, Any]) -> Answer:
    """A comparison as an `Answer`, with a table for each figure.

    A table's first row is of all the cases. The other rows are the slices in which the candidate is
    worse.
    """
    versions = [comparison["baseline_version"], comparison["candidate_version"]]
    head = ["segment", "value", *versions, "difference", "interval", "cases"]
    tables, subjects = {}, []
    for figure in comparison["figures"]:
        rows = [head, _row("(all)", "", figure)]
        for withheld in figure["withheld"]:
            column = 2 + versions.index(withheld["version"])
            rows[1][column] = withheld_text(withheld["range"])
        for segment, values in figure["segments"].items():
            rows += [_row(segment, value, numbers) for value, numbers in values.items()]
        subjects.append(wording.subject(figure["metric"], figure["class"]))
        slices = f", and the slices in which {wording.plain(versions[1])} is worse"
        tables[f"{subjects[-1]}: all cases{slices * (len(rows) > 2)}"] = rows
    note = f"Verdict: {comparison['verdict']}."
    facts = {}
    if comparison["start"]:
        facts = period(instant(comparison["start"]), instant(comparison["end"]))
        note += f" This compares the predictions made from {facts['Period']}."
    return Answer("; ".join(subjects), comparison["summary"], note, tables, facts)


def _row(segment: str, value: str, figures: Mapping[str, Any]) -> list[str]:
    interval = " to ".join(map(_difference_text, figures["interval"] or ()))
    return [
        segment,
        value,
        figure_text(figures["baseline"]),
        figure_text(figures["candidate"]),
        _difference_text(figures["difference"]),
        interval or "-",
        f"{figures['cases']:,}",
    ]


def _difference_text(difference: float | None) -> str:
    return figure_text(difference, 4, signed=True)
