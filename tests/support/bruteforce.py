"""The join and the windows done the slow, obvious way: keep everything, and recount."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import combinations, count
from operator import itemgetter


@dataclass
class Story:
    """One id, from its first arrival to its horizon."""

    arrived: int
    predictions: dict = field(default_factory=dict)
    outcomes: list = field(default_factory=list)


class BruteForce:
    """Times are whole seconds. `order` numbers events as they arrive."""

    when_predicted = (0, 1)

    def __init__(self, horizon, assume_after=None, precedence=()):
        self.horizon, self.assume_after, self.precedence = horizon, assume_after, precedence
        self.stories, self.current, self.order = [], {}, count()
        self.replaced_blanks = Counter()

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
                self.replaced_blanks[record["version"]] += bool(earlier)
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
            fate = {"actual": verdict(story.outcomes, self.precedence), "at": first["timestamp"]}
            # It became a pair at the first moment, from its own arrival on, when there was no tie.
            moments = (max(outcome["order"], row["order"]) for outcome in story.outcomes)
            for moment in moments:
                so_far = [outcome for outcome in story.outcomes if outcome["order"] <= moment]
                if verdict(so_far, self.precedence) is not None:
                    fate["matched"] = moment
                    break
        assumes = self.assume_after and not first and row["prediction"] in self.when_predicted
        if story.arrived is None and not assumes:
            return fate
        end = (story.arrived or row["arrived"]) + self.horizon
        if assumes:
            due = row["timestamp"] + self.assume_after
            if due <= min(now, end):
                return {"actual": 0, "at": due}
        return fate | {"expired": now >= end}

    def window(self, spec, version, now, born=-1):
        """The rows in a window that began after the event numbered `born`."""
        rows = list(self.rows(version, now))
        if "last" in spec:  # a pair whose reviewers are now tied keeps its place, uncounted
            held = sorted(
                (r for r in rows if r.get("matched", -1) > born), key=itemgetter("matched")
            )
            return [row for row in held[-spec["last"] :] if row["actual"] is not None]
        began = (r["order"] if r["actual"] is None else r.get("matched", r["order"]) for r in rows)
        rows = [row for row, order in zip(rows, began, strict=True) if order > born]
        pairs = [row for row in rows if row["actual"] is not None]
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

    def reviewer_totals(self):
        """Every two opinions of one case, how many of those agree, and the cases that are tied."""
        cases = [story.outcomes for story in self.stories if story.outcomes]
        twos = [two for case in cases for two in combinations(opinions(case).values(), 2)]
        return {
            "opinion_pairs": len(twos),
            "agreeing_opinion_pairs": sum(one == other for one, other in twos),
            "tied_cases": sum(verdict(case, self.precedence) is None for case in cases),
        }


def opinions(outcomes):
    """Each reviewer's latest class. Outcomes that name no reviewer are all one reviewer's."""
    in_order = sorted(outcomes, key=itemgetter("timestamp", "order"))
    return {outcome.get("reviewer"): outcome["actual"] for outcome in in_order}


def verdict(outcomes, precedence=()):
    """The class with the most votes in the highest rank that has any, or None for a tie."""
    for rank in (*precedence, "*"):
        votes = Counter(
            actual
            for name, actual in opinions(outcomes).items()
            if (name if name in precedence else "*") == rank
        )
        if leaders := [actual for actual in votes if votes[actual] == max(votes.values())]:
            return leaders[0] if len(leaders) == 1 else None
    return None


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
