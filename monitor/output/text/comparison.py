"""A comparison's JSON as sentences and a table."""

from collections.abc import Mapping
from typing import Any

from monitor.core.figure_text import figure_text
from monitor.events.values import instant
from monitor.output.page.standalone import NewsKind, period
from monitor.output.text.answer import Answer
from monitor.output.text.withheld import withheld_text
from monitor.queries.analysis import wording
from monitor.queries.comparison.comparison import version_name


def answer(comparison: Mapping[str, Any]) -> Answer:
    """A comparison as an `Answer`, with a table for each figure.

    A table's first row is of all the cases. The other rows are the slices in which the candidate is
    worse.
    """
    versions = [comparison["baseline_version"], comparison["candidate_version"]]
    names = list(map(version_name, versions))
    head = ["segment", "value", *names, "difference", "interval", "cases"]
    tables, subjects = {}, []
    for figure in comparison["figures"]:
        rows = [head, _row("(all)", "", figure)]
        for withheld in figure["withheld"]:
            column = 2 + versions.index(withheld["version"])
            rows[1][column] = withheld_text(withheld["range"])
        for segment, values in figure["segments"].items():
            rows += [_row(segment, value, numbers) for value, numbers in values.items()]
        subjects.append(wording.subject(figure["metric"], figure["class"]))
        slices = f", and the slices in which {names[1]} is worse"
        tables[f"{subjects[-1]}: all cases{slices * (len(rows) > 2)}"] = rows
    note = f"Verdict: {comparison['verdict']}."
    facts = {"Model": comparison["model"]} if "model" in comparison else {}
    facts |= {"Baseline": names[0], "Candidate": names[1]}
    if comparison["margin"]:
        facts["Margin"] = f"{comparison['margin']:g}"
    if comparison["start"]:
        facts |= period(instant(comparison["start"]), instant(comparison["end"]))
        note += f" This compares the predictions made from {facts['Period']}."
    subject, summary = "; ".join(subjects), comparison["summary"]
    return Answer(subject, kind_of(comparison), summary, note, tables, facts)


def kind_of(comparison: Mapping[str, Any]) -> NewsKind:
    """What kind of news a comparison is. A loss in any slice is bad news, whatever the verdict."""
    figures = comparison["figures"]
    if comparison["verdict"] in ("worse", "mixed") or any(each["segments"] for each in figures):
        return "worse"
    if any(each["withheld"] for each in figures):
        return "withheld"
    return "unknown" if comparison["verdict"] == "undecided" else "calm"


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
