"""The runbooks as a web page, so that an alert's link opens with nothing else to set up."""

import re
from functools import cache
from importlib.resources import files

from starlette.responses import HTMLResponse, Response

from monitor.output.page.standalone import POLICY
from monitor.runners.service.http.endpoint import Endpoint

_HEAD = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><title>evalmon runbooks</title>'
    '<meta name="viewport" content="width=device-width"><style>'
    "body{font:16px/1.5 system-ui;max-width:46em;margin:auto;padding:1em;color-scheme:light dark}"
    "pre{overflow:auto}</style>"
)


@Endpoint("GET", "/page/runbooks", None, {})
async def runbooks() -> Response:
    """Give the runbooks. They hold no data, so they need no token."""
    return HTMLResponse(_page(), headers={"Content-Security-Policy": POLICY})


@cache
def _page() -> str:
    from markdown_it import MarkdownIt

    text = files("monitor.runners.service.routes").joinpath("runbooks.md").read_text("utf-8")
    # The other docs are not served, so a link to one becomes its path.
    text = re.sub(r"\[([^]]+)\]\(([\w./-]+)(#[\w-]+)?\)", r"\1 (docs/reference/\2)", text)
    html = MarkdownIt("js-default").render(text)
    return _HEAD + re.sub(r"<(h\d)>(.*)</\1>", _with_anchor, html)


def _with_anchor(heading: re.Match[str]) -> str:
    anchor = re.sub(r"\W+", "-", heading[2].lower())
    return f'<{heading[1]} id="{anchor}">{heading[2]}</{heading[1]}>'
