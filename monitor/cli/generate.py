"""Not built yet."""

import typer

app = typer.Typer(help="Not built yet.")
