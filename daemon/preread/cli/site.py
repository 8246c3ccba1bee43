"""What the commands that act on a running site share. They run on the gateway's host."""

import getpass
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from preread import logs
from preread_inference.errors import OperatorError

if TYPE_CHECKING:
    from preread.config import Config
    from preread.ledger.database import Database
    from preread.lineup import Lineup

DEFAULT_CONFIG = Path("/etc/preread/preread.toml")
ConfigOption = Annotated[
    Path, typer.Option(help="The configuration file.", metavar="FILE", envvar="PREREAD_CONFIG")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
STUDY_HELP = "An accession number, a patient id, or a study, series or instance UID."
StudyArgument = Annotated[str, typer.Argument(help=STUDY_HELP, metavar="STUDY")]
WantedArgument = Annotated[str | None, typer.Argument(help=STUDY_HELP, metavar="[STUDY]", show_default="all")]


def load_config(path: Path) -> "Config":
    from preread.config import Config

    settings = Config.from_toml(path)
    logs.configure(settings.log_level)
    return settings


@contextmanager
def opened(config: Path) -> Iterator[tuple["Config", "Database"]]:
    from preread.ledger.database import LEDGER, Database

    settings = load_config(config)
    path = settings.data_dir / LEDGER
    try:
        if not path.exists():
            raise OperatorError(
                f"there is no ledger at {path}: start the gateway once, and run this on its host"
            )
    except PermissionError:
        raise OperatorError(f"{settings.data_dir} is private to the service: use sudo -u preread") from None
    try:
        with closing(Database(path)) as database:
            yield settings, database
    except sqlite3.Error as error:
        raise OperatorError(f"{path}: {error}") from None


def lineup_of(settings: "Config", database: "Database") -> "Lineup":
    from preread.ledger.deployments import Deployments
    from preread.lineup import Lineup

    return Lineup.of(settings, Deployments(database), settings.bundles())


def record(
    database: "Database", action: str, series: Iterable[int | None] = (None,), detail: str | None = None
) -> None:
    from preread.ledger.people import People

    actor = f"{os.environ.get('SUDO_USER') or getpass.getuser()} (shell)"
    People(database).record(actor, action, time.time(), series, detail)
