"""The result of comparing two versions on one figure, as data and in sentences."""

from dataclasses import dataclass, field
from typing import Any, Literal

from monitor.core.figure_text import figure_text
from monitor.events.values import iso
from monitor.queries.analysis.contrast import MIN_CASES
from monitor.queries.analysis.measure import Measure
from monitor.queries.analysis.wording import figures, plain, slice_name, subject
from monitor.queries.comparison.blocks import MIN_BLOCKS

ComparisonVerdict = Literal["better", "worse", "mixed", "equivalent", "undecided"]
_MAX_SLICES_NAMED = 3


@dataclass(frozen=True)
class SliceComparison:
    """Both versions' figures on one slice. The difference is candidate minus baseline."""

    baseline: float | None
    candidate: float | None
    difference: float | None
    interval: tuple[float, float] | None
    """None while there are too few cases or blocks. If a figure is withheld, it spans every
    difference that the data allows."""
    cases: int
    """The number of cases of the version that has fewer."""

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON-ready data."""
        return vars(self) | {"interval": self.interval and list(self.interval)}

    def __str__(self) -> str:
        baseline, candidate = figures(self.baseline, self.candidate, least=3)
        if self.interval is None or self.difference is None:
            return f"{candidate} against {baseline}"
        difference, low, high = (
            figure_text(value, 4, signed=True) for value in (self.difference, *self.interval)
        )
        return f"{candidate} against {baseline}, a difference of {difference} ({low} to {high})"


@dataclass(frozen=True)
class Withheld:
    """A version whose figure the data cannot settle."""

    version: str
    range: tuple[float, float] | None
    reason: str
    """The cause, and the line of config or the flag that settles it."""

    def __str__(self) -> str:
        ends = (
            ", and lies between " + " and ".join(map(figure_text, self.range)) if self.range else ""
        )
        return f"The figure of {version_name(self.version)} is withheld{ends}: {self.reason}."


@dataclass(frozen=True)
class Comparison:
    """Whether a candidate is better than a baseline."""

    measure: Measure
    names: tuple[str, str]
    """The names of the baseline and the candidate."""
    overall: SliceComparison
    margin: float
    """A difference smaller than this does not matter."""
    blocks: int
    """How many blocks of time the interval was estimated from."""
    span: tuple[float, float] | None = None
    """The start and end of the time that was compared, if both versions ran in it."""
    worse_slices: dict[tuple[str, str], SliceComparison] = field(default_factory=dict)
    """The slices in which the candidate is worse, by segment and value, the worst first."""
    warnings: list[dict[str, str]] = field(default_factory=list)
    withheld: list[Withheld] = field(default_factory=list)
    """While either version's figure is withheld there is no verdict, and no gate passes."""
    turns_on_traffic: bool = False
    """Whether the versions' different traffic explains over half of the difference."""

    @property
    def gain(self) -> tuple[float, float] | None:
        """The difference's interval, signed so that more is better.

        It is None if no verdict is possible, because a figure is withheld or there is too little
        data.
        """
        if self.withheld:
            return None
        if self.overall.interval is None or self.measure.metric.better == "higher":
            return self.overall.interval
        return -self.overall.interval[1], -self.overall.interval[0]

    @property
    def verdict(self) -> ComparisonVerdict:
        """A difference that is sure to be within the margin is `equivalent`, whatever its sign."""
        if self.gain is None:
            return "undecided"
        low, high = self.gain
        if -self.margin < low and high < self.margin:
            return "equivalent"
        return "better" if low > 0 else "worse" if high < 0 else "undecided"

    @property
    def not_worse(self) -> bool:
        """Whether a loss as large as the margin is ruled out."""
        return self.gain is not None and self.gain[0] > -self.margin

    @property
    def cases_needed(self) -> int | None:
        """Roughly how many more cases would bring a verdict, if the difference stayed as it is."""
        if self.verdict != "undecided" or self.gain is None or self.turns_on_traffic:
            return None
        size, radius = abs(sum(self.gain)) / 2, (self.gain[1] - self.gain[0]) / 2
        # A verdict comes when the interval excludes 0 or fits within the margin. Its radius shrinks
        # with the square root of the number of cases.
        if (deciding_radius := max(size, self.margin - size)) < radius * 1e-3:
            return None
        more = self.overall.cases * ((radius / deciding_radius) ** 2 - 1)
        return max(1, int(float(f"{more:.2g}")))

    def to_dict(self) -> dict[str, Any]:
        """The comparison as JSON-ready data."""
        segments: dict[str, dict[str, Any]] = {}
        for (segment, value), in_slice in self.worse_slices.items():
            segments.setdefault(segment, {})[value] = in_slice.to_dict()
        start, end = map(iso, self.span) if self.span else (None, None)
        return {
            "metric": self.measure.metric.key,
            "class": self.measure.class_name,
            "baseline_version": self.names[0],
            "candidate_version": self.names[1],
            **self.overall.to_dict(),
            "margin": self.margin,
            "verdict": self.verdict,
            "not_worse": self.not_worse,
            "cases_needed": self.cases_needed,
            "blocks": self.blocks,
            "start": start,
            "end": end,
            "segments": segments,
            "withheld": [
                vars(withheld) | {"range": withheld.range and list(withheld.range)}
                for withheld in self.withheld
            ],
            "summary": self.describe(),
            "warnings": self.warnings,
        }

    def describe(self) -> str:
        """The comparison as plain text on one line."""
        baseline, candidate = map(version_name, self.names)
        figure = subject(self.measure.metric.key, self.measure.class_name)
        if self.withheld:
            opening = f"{figure}: {candidate} cannot be judged against {baseline}."
            return " ".join([opening, *map(str, self.withheld)])
        relation = {
            "better": "is better than",
            "worse": "is worse than",
            "equivalent": f"is within {self.margin:g} of",
            "undecided": "cannot yet be told from",
        }[self.verdict]
        parts = [
            f"{figure}: {candidate} {relation} {baseline}.",
            f"It is {self.overall}, on {self.overall.cases:,} cases.",
        ]
        if self.gain is None:
            parts.append(
                f"A verdict needs at least {MIN_CASES} cases of each version, spread over "
                f"{MIN_BLOCKS} periods of time. So far they span {self.blocks}."
            )
        elif self.cases_needed:
            parts.append(f"At this difference it would take about {self.cases_needed:,} more.")
        elif self.verdict == "undecided" and self.turns_on_traffic:
            parts.append("Much of that comes from their having had different traffic.")
        elif self.verdict == "undecided":
            parts.append("To show that they are alike, give a margin.")
        if worse := [slice_name(*name) for name in self.worse_slices]:
            rest = len(worse) - _MAX_SLICES_NAMED
            more = f" and {rest} more" if rest > 0 else ""
            parts.append(f"It is worse in {', '.join(worse[:_MAX_SLICES_NAMED])}{more}.")
        return " ".join(parts)


def version_name(name: str) -> str:
    """A version's name in a sentence. Rows that name no version have an empty one."""
    return plain(name or "the unnamed version")
