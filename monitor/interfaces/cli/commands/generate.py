"""`evalmon generate`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.core.errors import ConfigError, EvalmonError
from monitor.interfaces.cli.inputs import warn
from monitor.interfaces.cli.options import ConfigFile

if TYPE_CHECKING:
    from monitor.config.schema import Config

app = typer.Typer(help="Make Prometheus rules or Grafana dashboards.", no_args_is_help=True)


class DashboardKind(StrEnum):
    """The dashboards."""

    QUALITY = "quality"
    FLEET = "fleet"
    HEALTH = "health"


_ExternalUrl = Annotated[
    str | None,
    typer.Option(metavar="URL", help="Where people reach evalmon, if not as the config says."),
]


def _load(config: list[Path], external_url: str | None) -> "Config":
    """Load the config, with `--external-url` in place of its `external_url` if that is given."""
    from monitor.config.load import load
    from monitor.config.sections.notify import checked_external_url

    loaded = load(config)
    if external_url is not None:
        try:
            loaded = loaded.model_copy(update={"external_url": checked_external_url(external_url)})
        except ValueError as error:
            raise ConfigError(f"--external-url: {error}") from None
    return loaded


@app.command()
def rules(
    config: ConfigFile,
    job: Annotated[
        str, typer.Option(metavar="NAME", help="The Prometheus job that scrapes evalmon.")
    ] = "evalmon",
    runbook_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Your copy of the runbooks. The default is evalmon's."),
    ] = None,
    external_url: _ExternalUrl = None,
    no_forward: Annotated[
        bool,
        typer.Option("--no-forward", help="Leave out the config's alerts, if `notify` pages."),
    ] = False,
) -> None:
    """Print a Prometheus rule file."""
    from monitor.output.prometheus.rules import document

    for flag, value in (("--job", job), ("--runbook-url", runbook_url)):
        if value is not None and not (value and value.isprintable()):
            raise ConfigError(f"{flag} must be one line of text")
    if runbook_url and "://" not in runbook_url:
        warn("--runbook-url has no https://, so a pager cannot open it")
    loaded = _load(config, external_url)
    if loaded.notify and not no_forward:
        warn(
            "the config has `notify`, so each alert would be sent twice: "
            "remove it, or pass --no-forward"
        )
    sys.stdout.buffer.write(document(loaded, job, runbook_url, not no_forward).encode())


@app.command()
def dashboard(
    config: ConfigFile,
    kind: Annotated[
        DashboardKind | None,
        typer.Option(help="Which one. The default is quality, or all with --folder."),
    ] = None,
    folder: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write KIND.json here, and print nothing.")
    ] = None,
    external_url: _ExternalUrl = None,
) -> None:
    """Print a Grafana dashboard."""
    from monitor.core.errors import require

    require("grafana_foundation_sdk", "grafana", "a dashboard")
    from monitor.output.grafana import document

    loaded = _load(config, external_url)
    if folder is None:
        sys.stdout.write(document(loaded, kind or DashboardKind.QUALITY))
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for chosen in [kind] if kind else DashboardKind:
            (folder / f"{chosen}.json").write_text(document(loaded, chosen))
    except OSError as error:
        raise EvalmonError(f"cannot write to {folder}: {error.strerror}") from None
