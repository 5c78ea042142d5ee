"""Following the advice in a message."""

import re
import shlex


def advised(message, start):
    """The flags in a message that begin with `start`, as a shell would pass them."""
    flags = re.finditer(r"--[a-z-]+(?: (?!--)(?:'[^']*'|[^\s),]+))?", message)
    chosen = [flag[0] for flag in flags if message.startswith(start, flag.start())]
    assert chosen, message
    return shlex.split(" ".join(chosen))
