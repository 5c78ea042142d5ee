"""`evalmon check`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from monitor.interfaces.cli.options import ConfigFile

_ROWS_A_DAY = (10_000, 1_000_000)
_DATA = typer.Option(
    "--data", metavar="DIR", help="Say what the config would do to the state there."
)


def check(config: ConfigFile, data: Annotated[Path | None, _DATA] = None) -> None:
    """Validate a config, and estimate its series and the size of its history."""
    from monitor.config.load import load
    from monitor.core.errors import quoted
    from monitor.counting.aggregators.history_size import history_bytes
    from monitor.output.prometheus.estimate import series_per_version

    loaded = load(config)
    limits = loaded.limits
    files = " + ".join(map(str, config))
    effects = []
    if data:
        from monitor.engine.preview import preview

        effects = list(preview(loaded, data)) or [f"It changes no counts in {data}."]
    print(f"{files} is valid: {len(loaded.models)} model(s), {len(loaded.alerts)} alert(s).")
    for sentence in effects:
        print(sentence)
    print("Estimated series for each live version:")
    worst = 0
    for name, model in loaded.models.items():
        classes = f"{len(model.classes)} classes" if model.classes else "if it learns 2 classes"
        least = series_per_version(loaded, name, 0, len(model.classes or ()) or 2)
        most = series_per_version(loaded, name, limits.segment_values + 1)
        growth = [f"{limits.classes:,} classes"] * (not model.classes)
        growth += [f"{limits.segment_values:,} values in each segment"] * bool(model.segments)
        line = f"  {quoted(name)} ({classes}): {least:,}"
        print(f"{line}, and up to {most:,} with {' and '.join(growth)}" if growth else line)
        worst += most * limits.versions
    if worst > limits.series:
        print(
            f"With {limits.versions:,} live versions of each model, that is up to {worst:,}. Past "
            f"limits.series ({limits.series:,}) the scrape leaves out its finest detail."
        )
    for name, model in loaded.models.items():
        if model.history:
            shape = len(model.classes or ()) or 2, len(model.segments), limits.segment_values
            size = partial(history_bytes, model.history.keep, *shape, model.scores)
            sizes = " and ".join(f"{size(n) / 1e6:,.0f} MB at {n:,}" for n in _ROWS_A_DAY)
            print(f"History of {quoted(name)} on disk: up to {sizes} predictions a day.")
