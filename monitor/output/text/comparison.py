"""A comparison's JSON as sentences and a table."""

from collections.abc import Mapping
from typing import Any

from monitor.core.figure_text import figure_text
from monitor.events.values import instant
from monitor.output.page.standalone import period
from monitor.output.text.answer import Answer
from monitor.output.text.withheld import withheld_text
from monitor.queries.analysis import wording


def answer(found: Mapping[str, Any]) -> Answer:
    """Each figure's table has all the cases, and then each slice where the candidate is worse."""
    names = [found["baseline_version"], found["candidate_version"]]
    head = ["segment", "value", *names, "difference", "interval", "cases"]
    tables, subjects = {}, []
    for figure in found["figures"]:
        rows = [head, _row("(all)", "", figure)]
        for each in figure["withheld"]:
            rows[1][2 + names.index(each["version"])] = withheld_text(each["range"])
        for segment, values in figure["segments"].items():
            rows += [_row(segment, value, numbers) for value, numbers in values.items()]
        subjects.append(wording.subject(figure["metric"], figure["class"]))
        slices = f", and the slices in which {wording.plain(names[1])} is worse"
        tables[f"{subjects[-1]}: all cases{slices * (len(rows) > 2)}"] = rows
    note = f"Verdict: {found['verdict']}."
    facts = {}
    if found["start"]:
        facts = period(instant(found["start"]), instant(found["end"]))
        note += f" From {found['start']} to {found['end']}, in {found['blocks']} blocks."
    return Answer("; ".join(subjects), found["summary"], note, tables, facts)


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
