"""The page's slower answers: when and where a figure changed, and which version is better."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, get_args

from monitor.core.errors import InputError
from monitor.core.figure_text import figure_text
from monitor.output.page import headline
from monitor.output.page.headline import RATES, Focus
from monitor.output.page.page_data import PageData, Search
from monitor.output.page.standalone import NewsKind
from monitor.output.text import comparison, explanation
from monitor.output.text.withheld import withheld_text
from monitor.queries.analysis.explain import explain
from monitor.queries.analysis.explanation import Explanation
from monitor.queries.analysis.trend import trend
from monitor.queries.comparison.comparison import version_name

MAX_COMPARED = 4
"""How many of the other versions one version is compared with. They are the latest ones."""
_ALWAYS_SEARCHED = ("recall", "precision")
# A version is the newer of two only if it began later by this share of the time that both cover.
_MUCH_LATER = 0.01
_NUMBER = re.compile("[0-9]+")

_WORST_FIRST: Sequence[NewsKind] = get_args(NewsKind)


@dataclass(frozen=True)
class News:
    """A finding for the top of the page. Its summary names its version, if there are several."""

    kind: NewsKind
    version: str
    metric: str | None
    summary: str
    size: float = 0
    """How far the figure fell, which orders the news of one kind."""

    @property
    def rank(self) -> tuple[int, float]:
        """A key that sorts the worst news first."""
        return _WORST_FIRST.index(self.kind), -self.size


class _Explained(NamedTuple):
    """A search for a fall, and its result."""

    search: Search
    change: Explanation

    @property
    def fell(self) -> bool:
        """Whether the search found a fall that lasted into the page's period."""
        found = self.change.finding not in ("none", "withheld")
        recovered = self.change.recovered
        return found and (recovered is None or recovered > self.search.since)

    @property
    def summary(self) -> str:
        return self.search.prefix + str(self.change.to_dict()["summary"])


@dataclass(frozen=True)
class Findings:
    """The findings about one class, or the macro average, in each version of a model.

    A question that cannot be answered gets an answer with only a `problem`, which says why.
    """

    pages: Mapping[str, PageData]
    """Each version's page, in the order in which the versions were first seen."""
    focus: Focus
    _explained: dict[tuple[str, str], _Explained | str] = field(default_factory=dict)
    _verdicts: dict[tuple[str, ...], dict[str, Any]] = field(default_factory=dict)

    def of(self, version: str, metric: str) -> dict[str, Any]:
        """The explanation of one version's figure, and the verdicts between it and the others."""
        others = [name for name in self.pages if name != version]
        return {
            "explanation": self._explanation(version, metric),
            "comparisons": [
                self._verdict(version, name, metric) for name in others[-MAX_COMPARED:]
            ],
            "not_compared": others[:-MAX_COMPARED],
        }

    def news(self, versions: Sequence[str], metric: str = "recall") -> list[News]:
        """What a reader must know of some versions, whichever is on show. The worst comes first."""
        news = [item for version in versions for item in self._news_of(version, metric)]
        for version in versions:
            for verdict in self.of(version, metric)["comparisons"]:
                item = _verdict_news(verdict)
                # With many versions, the list of every harmless verdict would bury the rest.
                if item and item not in news and (item.kind == "worse" or len(self.pages) == 2):
                    news.append(item)
        return sorted(news, key=lambda item: item.rank)

    def _news_of(self, version: str, metric: str) -> list[News]:
        """A version's figures that fell or are withheld. Failing those, its finding on `metric`."""
        items = [
            self._figure_news(version, name) for name in dict.fromkeys([metric, *_ALWAYS_SEARCHED])
        ]
        falls = [item for item in items if item.kind in ("fall", "recovered")]
        # Figures are mostly withheld for the same reasons, which need to be given only once.
        withheld = [item for item in items if item.kind == "withheld"][:1]
        return falls + withheld or items[:1]

    def _figure_news(self, version: str, metric: str) -> News:
        name = f"Version {version_name(version)}: " if version else "The unnamed version: "
        name *= len(self.pages) > 1
        found = self._explain(version, metric)
        if isinstance(found, str):
            kind, figure = _figure_sentence(self.pages[version], metric, self.focus)
            text = f"{name}{figure}Whether it changed cannot be said: {found}."
            return News(kind, version, metric, text)
        change, text = found.change, name + found.summary
        if not found.fell:
            return News("withheld" if change.withheld else "calm", version, metric, text)
        size = abs((change.before or 0) - (change.after or 0))
        return News(
            "fall" if change.recovered is None else "recovered", version, metric, text, size
        )

    def _explanation(self, version: str, metric: str) -> dict[str, Any]:
        found = self._explain(version, metric)
        if isinstance(found, str):
            return {"problem": found}
        result = found.change.to_dict() | {"summary": found.summary, "scope": found.search.scope}
        chart = found.fell and explanation.chart(result, trend(found.change, *found.search.data))
        return result | {"chart": chart}

    def _explain(self, version: str, metric: str) -> _Explained | str:
        """The first of the page's searches to find a fall, or else the first one's result."""
        if (version, metric) not in self._explained:
            page, results = self.pages[version], list[_Explained | str]()
            try:
                for search in page.searches(page.measure(metric, self.focus)):
                    results.append(found := _run(search))
                    if isinstance(found, _Explained) and found.fell:
                        results = [found]
                        break
            except InputError as error:
                results.append(str(error))
            self._explained[version, metric] = results[0]
        return self._explained[version, metric]

    def _verdict(self, version: str, other: str, metric: str) -> dict[str, Any]:
        """The verdict on whichever of two versions is the candidate, against the other one."""
        both = [page for name, page in self.pages.items() if name in (version, other)]
        if ordered := _baseline_and_candidate(*both):
            return self._verdict_on(ordered[0], ordered[1], metric)
        # Either may be the candidate, so the worse one is, lest a bad canary read as good news.
        verdict = self._verdict_on(both[0], both[1], metric)
        is_better = verdict.get("verdict") == "better"
        return self._verdict_on(both[1], both[0], metric) if is_better else verdict

    def _verdict_on(self, baseline: PageData, candidate: PageData, metric: str) -> dict[str, Any]:
        key = baseline.version, candidate.version, "" if metric in RATES else metric
        if key not in self._verdicts:
            names = {"baseline_version": baseline.version, "candidate_version": candidate.version}
            try:
                verdict = candidate.compare_with(baseline, *self._compared(candidate, metric))
            except InputError as error:
                verdict = {"problem": str(error)}
            self._verdicts[key] = names | verdict
        return self._verdicts[key]

    def _compared(self, page: PageData, metric: str) -> tuple[str | None, str | None]:
        """The metric and class to compare by. No metric means those that `compare` would take."""
        if metric not in RATES:
            measure = page.measure(metric, self.focus)
            return measure.metric.key, measure.class_name if measure.metric.per_class else None
        chose_average = self.focus is None and page.focus_of(None) is not None
        return "macro_f1" if chose_average else None, self.focus


def _run(search: Search) -> _Explained | str:
    """A search with its result, or the reason why it has none."""
    try:
        return _Explained(search, explain(*search.data))
    except InputError as error:
        return str(error)


def _figure_sentence(page: PageData, metric: str, focus: Focus) -> tuple[NewsKind, str]:
    """A figure in words, to stand where nothing can be said of how it changed."""
    try:
        measure = page.measure(metric, focus)
    except InputError:  # the version lacks the class
        return "unknown", ""
    (figure,) = headline.rows(measure, page.overall)
    title = headline.title_of(measure)
    if figure["withheld"]:
        return "withheld", f"{title} is {withheld_text(figure['interval'])}. "
    value = "undefined" if figure["value"] is None else figure_text(figure["value"])
    return "unknown", f"{title} is {value}. "


def _verdict_news(verdict: Mapping[str, Any]) -> News | None:
    if "problem" in verdict:
        return None
    return News(comparison.kind_of(verdict), verdict["candidate_version"], None, verdict["summary"])


def _baseline_and_candidate(one: PageData, other: PageData) -> list[PageData] | None:
    """Two versions in the order in which a verdict takes them, whichever of them is on show.

    The baseline is the one that a `worse_than` rule names. Otherwise it is the older one, or the
    one with far more traffic, or the one with the lower number in its name. None if nothing says.
    """
    both = [one, other]
    if one.is_baseline != other.is_baseline:
        return sorted(both, key=lambda page: not page.is_baseline)
    first, last = min(page.lifespan[0] for page in both), max(page.lifespan[1] for page in both)
    if abs(one.lifespan[0] - other.lifespan[0]) > _MUCH_LATER * (last - first):
        return sorted(both, key=lambda page: page.lifespan[0])
    busier, quieter = sorted(both, key=lambda page: -page.overall.pairs[0])
    if busier.overall.pairs[0] > 2 * quieter.overall.pairs[0]:
        return [busier, quieter]
    if len({_NUMBER.sub("", page.version) for page in both}) > 1:
        return None
    return sorted(both, key=lambda page: list(map(int, _NUMBER.findall(page.version))))
