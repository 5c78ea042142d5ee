"""The page's markup and script, served live or saved with its data as one file."""

from collections.abc import Mapping, Sequence
from typing import Any

from monitor.output.page import summary
from monitor.output.page.standalone import Heading, head, standalone, static

# The scripts are joined into one, in this order, and share one scope.
_SECTIONS = (
    *("alerts", "picker", "empty", "headline", "findings", "slices"),
    *("confusion", "examples", "classes", "scores", "coverage", "review"),
)
_SCRIPTS = ("elements", "formats", "charts", *(f"sections/{name}" for name in _SECTIONS), "app")


def script(source: str = "live") -> str:
    """The page's script. `source` names the part that gets the data: `live` or `saved`."""
    names = (*_SCRIPTS, *(["overview"] if source == "live" else []), source)
    return "\n".join(['"use strict";', *(static(f"{name}.js") for name in names)])


def live() -> str:
    """The live page, which holds no data. Its links are relative, to work behind any prefix."""
    return "\n".join(
        [
            *head("evalmon"),
            '<link rel="stylesheet" href="page/page.css">',
            '<script defer src="page/page.js"></script></head><body>',
            static("live.html"),
            static("overview.html"),
            static("body.html"),
            "</body></html>\n",
        ]
    )


def document(heading: Heading, views: Sequence[Mapping[str, Any]]) -> str:
    """The saved page: one file with each version's data, and a summary that needs no script."""
    body = ['<div id="summary">', *summary.blocks(views), "</div>", static("body.html")]
    return standalone(heading, body, script("saved"), views)
