"""Several reviewers' opinions of one case: which are kept, and what outcome they add up to."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from monitor.counting.counts.multilabel import packed
from monitor.events.fields.reviewers import number_of
from monitor.events.vocabulary import AWAITING

MAX_OPINIONS = 100
"""How many reviewers' opinions are kept for one id."""
EVERYONE_ELSE = "*"


class Opinion(Struct, array_like=True, gc=False):
    """One reviewer's latest outcome for an id."""

    reviewer: int
    time: float
    actual: int
    actual_set: bytes | None = None
    """The classes of a multilabel outcome."""

    @property
    def label(self) -> tuple[int, bytes | None]:
        """What the reviewer said."""
        return self.actual, self.actual_set


class Verdict(NamedTuple):
    """The outcome that stands. While the reviewers are tied, its class is `AWAITING`."""

    actual: int
    actual_set: bytes | None


class Precedence:
    """Ranks reviewers. `ranks` lists the names in each rank, from the highest to the lowest."""

    def __init__(self, ranks: Sequence[Sequence[str]] = ()) -> None:
        places = {name: place for place, names in enumerate(ranks) for name in names}
        self._everyone_else = places.pop(EVERYONE_ELSE, len(ranks))
        self._places = {number_of(name): place for name, place in places.items()}

    def _place(self, opinion: Opinion) -> int:
        return self._places.get(opinion.reviewer, self._everyone_else)

    def with_opinion(self, opinions: Sequence[Opinion], new: Opinion) -> list[Opinion]:
        """The opinions to keep once another has come. Of one reviewer's, the latest stands.

        Past the limit, those of the lowest rank go. Within a rank the reviewer's number decides, so
        the same opinions are kept in whatever order they arrive.
        """
        by_reviewer = {opinion.reviewer: opinion for opinion in opinions}
        if new.time >= by_reviewer.get(new.reviewer, new).time:
            by_reviewer[new.reviewer] = new
        ranked = sorted(by_reviewer.values(), key=lambda each: (self._place(each), each.reviewer))
        return ranked[:MAX_OPINIONS]

    def verdict(self, opinions: Sequence[Opinion]) -> Verdict:
        """The class that has the most votes among the opinions of the highest rank."""
        highest = min(map(self._place, opinions))
        voters = [opinion for opinion in opinions if self._place(opinion) == highest]
        if len(voters) == 1:
            return Verdict(voters[0].actual, voters[0].actual_set)
        if voters[0].actual_set is not None:
            return _class_by_class(voters)
        (leader, most), *others = Counter(voter.actual for voter in voters).most_common()
        is_tied = bool(others) and others[0][1] == most
        return Verdict(AWAITING if is_tied else leader, None)


def _class_by_class(voters: Sequence[Opinion]) -> Verdict:
    """The classes that most multilabel opinions have. A tie on any one class is a tie."""
    every_vote = b"".join(voter.actual_set or b"" for voter in voters)
    votes = Counter(np.frombuffer(every_vote, "<u2").tolist())
    if any(2 * count == len(voters) for count in votes.values()):
        return Verdict(AWAITING, packed([]))
    majority = (code for code, count in votes.items() if 2 * count > len(voters))
    return Verdict(voters[0].actual, packed(majority))


def agreement(opinions: Sequence[Opinion]) -> tuple[int, int]:
    """In how many ways two of these opinions can be chosen, and in how many the two agree."""
    alike = Counter(opinion.label for opinion in opinions).values()
    return len(opinions) * (len(opinions) - 1) // 2, sum(n * (n - 1) // 2 for n in alike)
