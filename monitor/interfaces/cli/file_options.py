"""What the commands that count whole files share."""

from typing import TYPE_CHECKING

from monitor.interfaces.cli import inputs

if TYPE_CHECKING:
    from monitor.interfaces.analysis.inputs import Audience


def terminal() -> "Audience":
    """The user of a command, who gets warnings and progress on standard error."""
    from monitor.interfaces.analysis.inputs import Audience

    return Audience(inputs.warn, inputs.with_progress)
