"""An HTML file that needs nothing else: the plotting script and the data are inside it."""

import base64
import hashlib
from html import escape
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import msgspec

# Plotly styles its charts inline, and makes images of them in memory.
POLICY = (
    "default-src 'none'; style-src 'self' 'unsafe-inline'; img-src data: blob:; "
    "base-uri 'none'; form-action 'none'"
)


def plotly_script() -> Path:
    """Where plotly's wheel keeps its script. Importing plotly to ask would be slow."""
    return Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))


def standalone(title: str, body: str, data: Any, script: str, style: str = "") -> str:
    """A whole document, in which `script` finds `Plotly`, and `data` as the constant `DATA`.

    `title` and `data` may hold users' text. `body`, `script` and `style` go in as they are.
    Plotly reads tags in labels, so `script` must escape the text that it gives to it.
    """
    # Only strings can hold a "<", and without one nothing can end the element.
    payload = msgspec.json.encode(data).decode().replace("<", "\\u003c")
    scripts = [
        plotly_script().read_text(encoding="utf-8"),
        'const DATA = JSON.parse(document.getElementById("data").textContent);',
        script,
    ]
    digests = (base64.b64encode(hashlib.sha256(text.encode()).digest()) for text in scripts)
    allowed = " ".join(f"'sha256-{digest.decode()}'" for digest in digests)
    return "\n".join(
        [
            *head(title),
            f'<meta http-equiv="Content-Security-Policy" content="{POLICY}; script-src {allowed}">',
            f"<style>{style}</style></head><body>",
            body,
            f'<script type="application/json" id="data">{payload}</script>',
            *(f"<script>{text}</script>" for text in scripts),
            "</body></html>\n",
        ]
    )


def head(title: str) -> list[str]:
    """The first lines of a document, with its head left open."""
    return [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<title>{escape(title)}</title><link rel="icon" href="data:,">',
    ]
