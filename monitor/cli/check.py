"""`evalmon check`."""

from monitor.cli.options import ConfigFile


def check(config: ConfigFile) -> None:
    """Validate a config, and estimate how many series it will export."""
    from monitor.config.load import load
    from monitor.errors import quoted
    from monitor.export.estimate import series_per_version

    loaded = load(config)
    limits = loaded.limits
    print(f"{config} is valid: {len(loaded.models)} model(s), {len(loaded.alerts)} alert(s).")
    print("Estimated series for each live version:")
    for name, model in loaded.models.items():
        classes = f"{len(model.classes)} classes" if model.classes else "if it has 2 classes"
        line = f"  {quoted(name)} ({classes}): {series_per_version(loaded, name, 0):,}"
        if model.segments:
            most = series_per_version(loaded, name, limits.segment_values + 1)
            line += f", and up to {most:,} with {limits.segment_values} values in each segment"
        print(line)
