"""The page's markup and script, served live or saved with a snapshot as one file."""

from importlib.resources import files
from itertools import product

from monitor.metrics.goals import Goals
from monitor.snapshot import Snapshot
from monitor.views.headline import Focus
from monitor.views.page_data import PageData, versions_of
from monitor.views.standalone import head, standalone

MAX_SAVED_CLASSES = 20
_SCRIPTS = ("elements", "charts", "overview", "slices", "confusion", "scores", "coverage", "app")


def _static(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


def script() -> str:
    """The page's script. It draws `DATA` if there is any, and else asks the service."""
    return "\n".join(['"use strict";', *(_static(f"{name}.js") for name in _SCRIPTS)])


def style() -> str:
    """The page's style sheet."""
    return _static("page.css")


def live() -> str:
    """The live page, which holds no data. Its links are relative, to work behind any prefix."""
    scripts = (f'<script defer src="page/{name}.js"></script>' for name in ("plotly", "page"))
    sheet = '<link rel="stylesheet" href="page/page.css">'
    body = _static("body.html")
    return "\n".join([*head("evalmon"), sheet, *scripts, "</head><body>", body, "</body></html>\n"])


def document(snapshot: Snapshot, title: str, goals: Goals | None = None) -> str:
    """Every model, version and window of a snapshot, in a file that needs nothing else."""
    goals, views = goals or Goals(), []
    for model in snapshot.models.values():
        for version, window in product(versions_of(model), model.config.windows):
            view = PageData(snapshot, model, version, window)
            views.append(view.to_dict(_focuses(view, goals), goals))
    data = {"title": title, "views": views}
    return standalone(title, _static("body.html"), data, script(), style())


def _focuses(view: PageData, goals: Goals) -> list[Focus]:
    """The default first, then the macro average, then the classes: of many, the weakest."""
    figures = view.report["per_class"]
    weakest = sorted(
        figures, key=lambda name: (not figures[name]["support"], figures[name]["f1"] or 0)
    )
    first = view.focus_of(goals.for_class if goals.for_class in figures else None)
    return list(dict.fromkeys([first, None, *weakest[:MAX_SAVED_CLASSES]]))
