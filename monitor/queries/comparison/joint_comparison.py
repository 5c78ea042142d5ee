"""One verdict on several figures, such as a class's recall and its precision."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from monitor.queries.comparison.comparison import Comparison, ComparisonVerdict, version_name

# The JSON keys that are the same for every figure, and so are given only once.
_OF_ALL_FIGURES = ("baseline_version", "candidate_version", "margin", "start", "end", "warnings")


@dataclass(frozen=True)
class JointComparison:
    """Whether a candidate is better than a baseline, with all the figures taken together."""

    figures: Sequence[Comparison]
    """If there are several, each is a proportion of which more is better, so they can be added."""

    @property
    def verdict(self) -> ComparisonVerdict:
        """`better` needs one figure that is better and none that is worse."""
        verdicts = {figure.verdict for figure in self.figures}
        if any(figure.withheld for figure in self.figures):
            return "undecided"
        if len(verdicts) == 1:
            return verdicts.pop()
        if verdicts >= {"better", "worse"}:
            return "mixed"
        if "worse" in verdicts:
            return "worse"
        return "better" if "better" in verdicts and not self._may_be_outweighed else "undecided"

    @property
    def _may_be_outweighed(self) -> bool:
        """Whether some figure is unknown, or the estimated losses are as large as the gains."""
        if any(figure.gain is None for figure in self.figures):
            return True
        return sum(figure.overall.difference or 0 for figure in self.figures) <= 0

    @property
    def not_worse(self) -> bool:
        """Whether a loss as large as the margin is ruled out in every figure."""
        return all(figure.not_worse for figure in self.figures)

    @property
    def cases_needed(self) -> int | None:
        """While there is no verdict, roughly how many more cases would decide another figure."""
        if self.verdict != "undecided" or any(figure.withheld for figure in self.figures):
            return None
        return min(filter(None, (figure.cases_needed for figure in self.figures)), default=None)

    def to_dict(self) -> dict[str, Any]:
        """JSON-ready data: the first figure's numbers, the joint verdict, and then each figure."""
        figures = [figure.to_dict() for figure in self.figures]
        return figures[0] | {
            "verdict": self.verdict,
            "not_worse": self.not_worse,
            "cases_needed": self.cases_needed,
            "summary": self.describe(),
            "figures": [
                {key: value for key, value in figure.items() if key not in _OF_ALL_FIGURES}
                for figure in figures
            ],
        }

    def describe(self) -> str:
        """The joint verdict and each figure's, as plain text on one line."""
        parts = [figure.describe() for figure in self.figures]
        if len(parts) == 1:
            return parts[0]
        baseline, candidate = map(version_name, self.figures[0].names)
        relation = {
            "better": "{} is better than {}",
            "worse": "{} is worse than {}",
            "mixed": "{} is better than {} in one figure and worse in another",
            "equivalent": "{} is equivalent to {}",
            "undecided": "there is no verdict on {} against {}",
        }[self.verdict]
        return " ".join([f"Overall, {relation.format(candidate, baseline)}.", *parts])
