"""A model's settings as YAML, with the reason for each."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import yaml


class Setting(NamedTuple):
    """One key's value, which may be a mapping of further settings, and why it was chosen."""

    value: Any
    reason: str = ""


def config_text(heading: Sequence[str], model: str, settings: Mapping[str, Setting]) -> str:
    """The whole file. `heading` has the lines of the comment at its top.

    >>> print(config_text(["From a log."], "spam", {"positive": Setting("yes", "it is rarer")}))
    # From a log.
    models:
      spam:
        positive: 'yes'  # it is rarer
    <BLANKLINE>
    """
    nested = {"models": Setting({model: Setting(dict(settings))})}
    return "\n".join([*(_comment(line) for line in heading), *_lines(nested, ""), ""])


def _lines(settings: Mapping[str, Setting], indent: str) -> list[str]:
    lines = []
    for key, (value, reason) in settings.items():
        is_nested = isinstance(value, dict) and any(isinstance(v, Setting) for v in value.values())
        line = f"{indent}{_inline(key)}:" + ("" if is_nested else f" {_inline(value)}")
        lines.append(f"{line}  {_comment(reason)}" if reason else line)
        lines += _lines(value, indent + "  ") if is_nested else []
    return lines


def _inline(value: Any) -> str:
    """A value on one line. Within a list, YAML quotes all that could be misread anywhere."""
    text = yaml.safe_dump([value], default_flow_style=True, width=math.inf, allow_unicode=True)
    if text.count("\n") > 1:  # a line break in a name
        text = yaml.safe_dump([value], default_flow_style=True, width=math.inf, default_style='"')
    return text.strip()[1:-1]


def _comment(text: str) -> str:
    return "# " + "".join(letter if letter.isprintable() else " " for letter in text)
