"""The join and the windows done the slow, obvious way: keep everything, and recount."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import count


@dataclass
class Story:
    """One id, from its first arrival to its horizon."""

    arrived: int
    predictions: dict = field(default_factory=dict)
    outcomes: list = field(default_factory=list)


class BruteForce:
    """Times are whole seconds. `order` numbers events as they arrive."""

    when_predicted = (0, 1)

    def __init__(self, horizon, assume_after=None):
        self.horizon, self.assume_after = horizon, assume_after
        self.stories, self.current, self.order = [], {}, count()

    def add(self, record, now):
        event = {"timestamp": now, **record, "order": next(self.order), "arrived": now}
        story = self.current.get(record.get("id"))
        if story is None or now >= story.arrived + self.horizon:
            story = Story(now if "id" in record else None)
            self.stories.append(story)
            if "id" in record:
                self.current[record["id"]] = story
        if "prediction" in record:
            earlier = story.predictions.get(record["version"])
            if not earlier or (earlier["prediction"] is None and record["prediction"] is not None):
                story.predictions[record["version"]] = event
        if "actual" in record:
            story.outcomes.append(event)

    def rows(self, version, now):
        """Each prediction of a version, with its fate."""
        for story in self.stories:
            if row := story.predictions.get(version):
                others = [
                    each for name, each in sorted(story.predictions.items()) if name != version
                ]
                yield {**row, "actual": None, "others": others, **self._fate(story, row, now)}

    def _fate(self, story, row, now):
        fate, first = {}, story.outcomes[0] if story.outcomes else None
        if first:
            standing = max(story.outcomes, key=lambda o: (o["timestamp"], o["order"]))
            matched = max(first["order"], row["order"])
            fate = {"actual": standing["actual"], "at": first["timestamp"], "matched": matched}
        assumes = self.assume_after and not first and row["prediction"] in self.when_predicted
        if story.arrived is None and not assumes:
            return fate
        end = (story.arrived or row["arrived"]) + self.horizon
        if assumes:
            due = row["timestamp"] + self.assume_after
            if due <= min(now, end):
                return {"actual": 0, "at": due}
        return fate or {"expired": now >= end}

    def window(self, spec, version, now, born=-1):
        """The rows in a window that began after the event numbered `born`."""
        rows = [r for r in self.rows(version, now) if r.get("matched", r["order"]) > born]
        pairs = [row for row in rows if row["actual"] is not None]
        if "last" in spec:
            return sorted(pairs, key=lambda row: row["matched"])[-spec["last"] :]
        if "lifetime" in spec:
            return rows
        end, width = now - spec.get("offset", 0), spec["resolution"]
        rows, key = (pairs, "at") if "by" in spec else (rows, "timestamp")
        starts = [row[key] // width * width for row in rows]
        return [
            row
            for row, start in zip(rows, starts, strict=True)
            if start <= end and start + width > end - spec["duration"]
        ]


def matrix(rows, classes):
    cells = Counter((row["actual"], row["prediction"]) for row in rows)
    return [[cells[actual, predicted] for predicted in classes] for actual in classes]


def awaiting(rows):
    return sum(row["actual"] is None and not row.get("expired") for row in rows)


def by_other_version(rows, positive):
    """The rows' count by the first other version's relation and score band, and by their cell."""
    found = Counter()
    for row in rows:
        for other in row["others"][:1]:
            said = other["prediction"]
            relation = 0 if said == positive else 1 if said == row["prediction"] else 2
            band = sum(
                other.get("score", -1) >= edge for edge in (0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9)
            )
            found[relation * 8 + band, row["actual"], row["prediction"]] += 1
    return found
