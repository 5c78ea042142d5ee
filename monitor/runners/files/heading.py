"""The heading of a saved page, which tells someone who gets it by mail what it is about."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from monitor.config.schema import UNNAMED
from monitor.config.types import duration_text
from monitor.output.page.standalone import Heading, period
from monitor.runners.files.reading.options import ReportOptions
from monitor.runners.files.reading.provenance import Provenance
from monitor.runners.files.reading.source import Source

_MAX_LISTED = 10
# The keys of a model's config that move no figure of a file, or that the page shows anyway.
_NOT_SHOWN = {
    *("windows", "history", "examples", "labels", "built_in_alerts", "retire_after"),
    *("classes", "horizon"),
}
_DURATIONS = {"after", "settled_after"}


def heading_of(
    source: Source,
    options: ReportOptions,
    warnings: Iterable[str] = (),
    asked: Mapping[str, object] = {},
) -> Heading:
    """The heading for a source that has been read. The caller adds its subject and findings.

    `warnings` follow those of the source, and `asked` has the settings that are in no config.
    """
    provenance = source.provenance
    configs = {name: options.spec(name) for name in provenance.models}
    asked = {"threshold": options.threshold, **asked}
    facts = {
        "Model": _listed([name for name in provenance.models if name != UNNAMED]),
        "Version": _listed([name or "(unnamed)" for name in provenance.versions])
        * any(provenance.versions),
        **period(*provenance.period),
        **row_counts(provenance),
    }
    for name, config in configs.items():
        settings = config.model_dump(by_alias=True, exclude_defaults=True, mode="json")
        settings |= settings.pop("outcomes", {}) | {"segments": config.segments}
        settings |= {key: value for key, value in asked.items() if value is not None}
        facts["Settings" if len(configs) == 1 else f"Settings of {name}"] = _settings_text(settings)
    return Heading(
        "",
        source.name,
        {label: text for label, text in facts.items() if text},
        [
            warning
            for warning in (*source.warnings, *warnings)
            if warning not in provenance.explanations
        ],
        left_out=provenance.explanations,
    )


def row_counts(provenance: Provenance) -> dict[str, str]:
    """The facts that say how many rows were read, left out and used."""
    left_out = provenance.left_out
    reasons = ", ".join(
        f"{rows:,} {reason}" if len(left_out) > 1 else reason for reason, rows in left_out.items()
    )
    return {
        "Rows read": f"{provenance.rows:,}",
        "Rows left out": f"{sum(left_out.values()):,}{f' ({reasons})' * bool(reasons)}",
        "Figures rest on": provenance.basis,
    }


def _settings_text(settings: Mapping[str, Any]) -> str:
    """Settings in the words of the config.

    >>> _settings_text({"threshold": 0.3, "assume": {"class": "ok", "after": 86400}, "ignore": []})
    'threshold: 0.3; assume: (class: ok, after: 1d)'
    """

    def text(key: str, value: Any) -> str:
        if isinstance(value, dict):
            return f"({_listed([f'{name}: {text(name, each)}' for name, each in value.items()])})"
        if isinstance(value, list | tuple):
            return _listed([text(key, each) for each in value])
        if key in _DURATIONS and isinstance(value, int | float):
            return duration_text(value)
        return str(value).lower() if isinstance(value, bool) else str(value)

    texts = {key: text(key, value) for key, value in settings.items() if key not in _NOT_SHOWN}
    return "; ".join(f"{key}: {each}" for key, each in texts.items() if each not in ("", "()"))


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MAX_LISTED
    return ", ".join(names[:_MAX_LISTED]) + f" and {more:,} more" * (more > 0)


def without_folders(paths: Sequence[Path]) -> Callable[[str], str]:
    """A function that takes the sender's folders out of the paths in a text.

    A path keeps only as many of its folders as tell it from the others.

    >>> paths = [Path("/home/me/old/a.csv"), Path("/home/me/new/a.csv"), Path("/home/me/b.csv")]
    >>> without_folders(paths)("/home/me/new/a.csv and /home/me/b.csv, row 3")
    'new/a.csv and b.csv, row 3'
    """
    short_names: dict[str, str] = {}
    waiting, length = {path for path in paths if len(path.parts) > 1}, 0
    while waiting:
        length += 1
        endings = Counter(path.parts[-length:] for path in set(paths))
        unique = {path for path in waiting if endings[path.parts[-length:]] == 1}
        short_names |= {str(path): str(Path(*path.parts[-length:])) for path in unique}
        waiting -= unique
    if not short_names:
        return str
    pattern = re.compile("|".join(map(re.escape, sorted(short_names, key=len, reverse=True))))
    return partial(pattern.sub, lambda match: short_names[match[0]])
