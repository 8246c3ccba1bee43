"""The `preread` command. Each subcommand imports what it needs when it is called, so all start quickly."""

from collections.abc import Callable
from typing import Annotated

import typer

from preread import __version__
from preread.cli import analyze, demo, inspection, models, records, requests, service, training, users

app = typer.Typer(
    help="A DICOM node that reads a study before the radiologist opens it. Not a certified medical device.",
    no_args_is_help=True,
    add_completion=False,
    # They would print local variables, and with them patient data.
    pretty_exceptions_enable=False,
)
_PANELS: dict[str, tuple[Callable[..., None], ...]] = {
    "Running": (demo.demo, service.run, service.worker, analyze.analyze),
    "Operations": (
        *(inspection.doctor, inspection.status, inspection.explain, requests.retry, requests.fetch),
        *(records.audit, records.drop, records.removed),
    ),
    "Models": (training.train, training.evaluate, training.simulate, training.compare_classifiers),
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.add_typer(users.app, name="users", rich_help_panel="Operations")
app.add_typer(models.app, name="models", rich_help_panel="Models")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"preread {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass
