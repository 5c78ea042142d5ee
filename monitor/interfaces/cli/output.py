"""What the commands print, and in which format."""

import sys
from enum import StrEnum
from typing import Annotated

import typer


class Format(StrEnum):
    """What the answer is printed as."""

    text = "text"
    json = "json"
    html = "html"


FormatOption = Annotated[Format, typer.Option("--format", help="What to print.")]


def print_html(document: str) -> None:
    """Print an HTML document as UTF-8, which it declares, whatever the terminal's encoding."""
    sys.stdout.buffer.write(document.encode(errors="replace"))
