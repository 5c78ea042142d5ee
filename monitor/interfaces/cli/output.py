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
    """Print a document that declares itself UTF-8."""
    sys.stdout.buffer.write(document.encode(errors="replace"))
