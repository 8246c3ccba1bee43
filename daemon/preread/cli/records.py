"""`preread audit` and `preread drop`. They run on the gateway's host, while it runs or not."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from preread.cli.service import ConfigOption, load_config
from preread.cli.terminal import EXIT_FAILED, one_line_errors
from preread_inference.errors import OperatorError

if TYPE_CHECKING:
    from preread.ledger.database import Database

WantedArgument = Annotated[
    str | None,
    typer.Argument(help="A study or series UID, an accession number or a patient id.", show_default="all"),
]


@one_line_errors()
def audit(config: ConfigOption, wanted: WantedArgument = None) -> None:
    """Print who sent what, which bundle read it and where the results went, as JSON lines."""
    from preread.ledger.audit import trail

    found = False
    with _ledger(config) as database:
        for entry in trail(database, wanted):
            at = datetime.fromtimestamp(entry["at"]).astimezone().isoformat(timespec="seconds")
            print(json.dumps(entry | {"at": at}))
            found = True
    if wanted is not None and not found:
        typer.echo("preread: the ledger has no such study", err=True)
        raise typer.Exit(EXIT_FAILED)


@one_line_errors()
def drop(
    config: ConfigOption,
    destination: Annotated[str, typer.Option(help="Its name, also if it is no longer configured.")],
    wanted: WantedArgument = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Give up the results that wait for a destination. Nothing else ever discards them."""
    from preread.ledger.outbox import Outbox

    with _ledger(config) as database:
        outbox = Outbox(database)
        if not (waiting := outbox.waiting(destination, wanted)):
            others = ", ".join(f"{name} ({count})" for name, count in outbox.count_pending().items())
            typer.echo(f"preread: no such objects wait. Destinations with some: {others or 'none'}", err=True)
            raise typer.Exit(EXIT_FAILED)
        if not yes:
            typer.confirm(f"Never send {len(waiting)} result objects to {destination}?", abort=True)
        typer.echo(f"Dropped {outbox.drop(waiting, time.time())} result objects.")


@contextmanager
def _ledger(config: Path) -> Iterator["Database"]:
    from preread.ledger.database import LEDGER, Database

    path = load_config(config).data_dir / LEDGER
    if not path.exists():
        raise OperatorError(f"there is no ledger at {path}: run this on the gateway's host")
    try:
        with closing(Database(path)) as database:
            yield database
    except sqlite3.Error as error:
        raise OperatorError(f"{path}: {error}") from None
