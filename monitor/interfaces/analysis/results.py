"""What `report`, `explain` and `compare` return, and the forms in which it can be had."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from monitor.core.caching import cached_property
from monitor.core.errors import InputError, one_of
from monitor.interfaces.analysis import tidy
from monitor.interfaces.analysis.options import FilePath

if TYPE_CHECKING:
    from monitor.output.page.standalone import Heading
    from monitor.output.text.answer import Answer
    from monitor.queries.analysis.trend import Trend

# The page is in a frame of its own, so that its style and its ids touch no other output. Where the
# notebook runs this script, the frame takes the height of the page.
_FIT_HEIGHT = (
    "const page = this.contentDocument.documentElement;"
    "new this.contentWindow.ResizeObserver(() => {"
    "if (page.offsetHeight) this.style.height = page.offsetHeight + 2 + 'px'"
    "}).observe(page)"
)


class Result(ABC):
    """An answer that prints as text, shows itself in a notebook, and converts to plain data."""

    library: str = ""
    """The package that the data came from, such as `polars`."""

    @property
    @abstractmethod
    def warnings(self) -> list[str]:
        """Every warning about the rows and about the figures."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The result as plain data, with the keys that the command prints as JSON."""

    @abstractmethod
    def to_html(self) -> str:
        """The result as an HTML document that needs no network."""

    @abstractmethod
    def _text(self) -> str: ...

    @abstractmethod
    def _table(self) -> tuple[Iterator[dict[str, Any]], tidy.Columns]: ...

    def to_frame(self, library: Literal["pandas", "polars"] | None = None) -> Any:
        """The figures as a tidy frame, with a row for each.

        By default the frame is of polars if the data was, or if pandas is not installed.
        """
        rows, columns = self._table()
        return tidy.frame(list(rows), columns, library or {"polars": "polars"}.get(self.library))

    def save(self, path: FilePath) -> None:
        """Write the result to one HTML file."""
        target = Path(path).expanduser()
        if target.suffix.lower() not in (".html", ".htm"):
            raise InputError(
                f"save writes HTML, so {target.name} should end in .html. "
                "For other formats, use to_frame() or to_dict()"
            )
        document = self.to_html().encode(errors="replace")
        try:
            target.write_bytes(document)
        except OSError as error:
            raise InputError(f"cannot write {target}: {error.strerror}") from None

    def __str__(self) -> str:
        return self._text()

    def __repr__(self) -> str:
        return self._text().replace("(--format json has", "(to_dict() has")

    def _repr_html_(self) -> str:
        # Viewers of a notebook that is not trusted remove the frame, and keep the text.
        return (
            f'<iframe title="evalmon" srcdoc="{escape(self.to_html())}" '
            f'onload="{escape(_FIT_HEIGHT)}" '
            'style="width: 100%; height: 600px; border: 0"></iframe>'
            f"<details><summary>As text</summary><pre>{escape(repr(self))}</pre></details>"
        )


class Reports(NamedTuple):
    """The report on each version of each model as JSON, and the warnings about the rows."""

    figures: list[dict[str, Any]]
    row_warnings: list[str]


@dataclass(repr=False, eq=False)
class ReportResult(Result):
    """Every figure of each version of each model, overall and by segment."""

    # The figures and the page each take a reading of the rows, so each is made when first needed.
    _count: Callable[[], Reports]
    _make_page: Callable[[], str]
    _heading: str = ""

    @cached_property
    def _reports(self) -> Reports:
        return self._count()

    @cached_property
    def _page(self) -> str:
        return self._make_page()

    @property
    def warnings(self) -> list[str]:
        figures, row_warnings = self._reports
        about_figures = (
            f"{report['version'] or report['model']}: " * (len(figures) > 1) + warning["message"]
            for report in figures
            for warning in report["warnings"]
        )
        return [*row_warnings, *about_figures]

    def to_dict(self) -> dict[str, Any]:
        """The report as plain data. For several models or versions, it is `{"reports": [...]}`."""
        figures = self._reports.figures
        return _copied(figures[0] if len(figures) == 1 else {"reports": figures})

    def to_html(self) -> str:
        return self._page

    def to_metrics(self, *, segments: bool = False) -> dict[str, float]:
        """The figures as one flat dict, as `mlflow.log_metrics` takes it.

        Names are such as `accuracy`, `macro_f1` and `recall.fraud`. With `segments` there are also
        such as `country.DE.recall.fraud`. If there are several versions or models, each name begins
        with them. Figures that are withheld or undefined are left out.
        """
        return tidy.flat_metrics(self._reports.figures, segments)

    def _text(self) -> str:
        from monitor.output.text import text

        return self._heading + "\n\n\n".join(map(text.render, self._reports.figures))

    def _table(self) -> tuple[Iterator[dict[str, Any]], tidy.Columns]:
        return tidy.report_rows(self._reports.figures), tidy.REPORT_COLUMNS


@dataclass(repr=False, eq=False)
class AnswerResult(Result):
    """The answer to a question, in a few sentences and tables."""

    _json: dict[str, Any]
    _heading: "Heading"
    """What was read, or which monitor was asked."""
    _row_warnings: Sequence[str] = ()

    @abstractmethod
    def _answer(self) -> "Answer": ...

    @property
    def summary(self) -> str:
        """The answer in words."""
        return str(self._json["summary"])

    @property
    def warnings(self) -> list[str]:
        about_figures = (warning["message"] for warning in self._json.get("warnings", ()))
        return list(dict.fromkeys([*self._row_warnings, *about_figures]))

    def to_dict(self) -> dict[str, Any]:
        return _copied(self._json)

    def to_html(self) -> str:
        heading = self._heading
        of_figures = (warning["message"] for warning in self._json.get("warnings", ()))
        warnings = [*heading.warnings, *(w for w in of_figures if w not in heading.left_out)]
        return self._answer().html(replace(heading, warnings=warnings))

    def _text(self) -> str:
        return self._answer().text()


@dataclass(repr=False, eq=False)
class ExplainResult(AnswerResult):
    """When a figure got worse, and in which slice."""

    _trend: "Trend | None" = None

    def _answer(self) -> "Answer":
        from monitor.output.text.explanation import answer

        return answer(self._json, self._trend)

    def _table(self) -> tuple[Iterator[dict[str, Any]], tidy.Columns]:
        return tidy.explanation_rows(self._json), tidy.EXPLANATION_COLUMNS


class CompareResult(AnswerResult):
    """Whether a candidate is better than a baseline."""

    @property
    def verdict(self) -> str:
        """One of `better`, `worse`, `equivalent`, `mixed` and `undecided`."""
        return str(self._json["verdict"])

    def passes(self, gate: Literal["better", "not-worse"]) -> bool:
        """Whether the candidate is shown to be better, or not worse by more than the margin."""
        one_of(gate, ("better", "not-worse"), "gate")
        if any(figure["withheld"] for figure in self._json["figures"]) or self.verdict == "mixed":
            return False
        return self.verdict == "better" if gate == "better" else bool(self._json["not_worse"])

    def _answer(self) -> "Answer":
        from monitor.output.text.comparison import answer

        return answer(self._json)

    def _table(self) -> tuple[Iterator[dict[str, Any]], tidy.Columns]:
        return tidy.comparison_rows(self._json), tidy.COMPARISON_COLUMNS


def _copied(json: dict[str, Any]) -> dict[str, Any]:
    """A deep copy, in a small fraction of the time that `deepcopy` takes."""
    return dict(pickle.loads(pickle.dumps(json)))
