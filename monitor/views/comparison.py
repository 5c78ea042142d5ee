"""A comparison's JSON as sentences and a table."""

from collections.abc import Mapping
from typing import Any

from monitor.analysis import wording
from monitor.events.values import instant
from monitor.views.answer import Answer, decimals
from monitor.views.standalone import period


def answer(found: Mapping[str, Any]) -> Answer:
    """The table has all the cases, and then each slice in which the candidate is worse."""
    head = ["segment", "value", found["baseline_version"], found["candidate_version"]]
    rows = [[*head, "difference", "interval", "cases"], _row("(all)", "", found)]
    for segment, values in found["segments"].items():
        rows += [_row(segment, value, own) for value, own in values.items()]
    title = "All cases" + ", and the slices in which the candidate is worse" * (len(rows) > 2)
    note = f"Verdict: {found['verdict']}."
    facts = {}
    if found["start"]:
        facts = period(instant(found["start"]), instant(found["end"]))
        note += f" From {found['start']} to {found['end']}, in {found['blocks']} blocks."
    subject = wording.subject(found["metric"], found["class"])
    return Answer(subject, found["summary"], note, {title: rows}, facts)


def _row(segment: str, value: str, own: Mapping[str, Any]) -> list[str]:
    return [
        segment,
        value,
        *decimals(own["baseline"], own["candidate"]),
        "-" if own["difference"] is None else f"{own['difference']:+.4f}",
        "{:+.4f} to {:+.4f}".format(*own["interval"]) if own["interval"] else "-",
        f"{own['cases']:,}",
    ]
