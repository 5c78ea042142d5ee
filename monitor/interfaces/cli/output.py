"""What the commands print, and in which format."""

import json
import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from monitor.interfaces.analysis.results import Result


class Format(StrEnum):
    """What the answer is printed as."""

    text = "text"
    json = "json"
    html = "html"


FormatOption = Annotated[Format, typer.Option("--format", help="What to print.")]


def print_result(result: "Result", format: Format) -> None:
    """Print the result of `report`, `explain` or `compare`."""
    if format == Format.html:
        print_html(result.to_html())
    else:
        print(json.dumps(result.to_dict()) if format == Format.json else result)


def print_html(document: str) -> None:
    """Print an HTML document as UTF-8, which it declares, whatever the terminal's encoding."""
    sys.stdout.buffer.write(document.encode(errors="replace"))
