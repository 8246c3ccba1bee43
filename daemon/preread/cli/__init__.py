"""The `preread` command. Each subcommand imports what it needs when it is called, so all start quickly."""

from typing import Annotated

import typer

from preread import __version__
from preread.cli import analyze, demo, records, service, training

app = typer.Typer(
    help="A DICOM node that reads a study before the radiologist opens it. Not a certified medical device.",
    no_args_is_help=True,
    add_completion=False,
    # They would print local variables, and with them patient data.
    pretty_exceptions_enable=False,
)
for command in (demo.demo, service.run, service.worker, analyze.analyze, records.audit, records.drop):
    app.command()(command)
for model_command in (training.train, training.evaluate, training.simulate, training.compare_classifiers):
    app.command(rich_help_panel="Models")(model_command)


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
