"""What the commands that count whole files share."""

from pathlib import Path
from typing import TYPE_CHECKING

from monitor.interfaces.cli import inputs

if TYPE_CHECKING:
    from monitor.interfaces.analysis.inputs import Audience


def terminal() -> "Audience":
    """The user of a command, who gets warnings and progress on standard error."""
    from monitor.interfaces.analysis.inputs import Audience

    return Audience(inputs.warn, inputs.with_progress)


def title_of(files: list[Path]) -> str:
    """The files' names, as a title for what is said about them."""
    from monitor.formats.files import name_of

    return ", ".join(map(name_of, files))
