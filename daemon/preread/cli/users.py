"""`preread users`."""

import re
import sys
from typing import Annotated

import typer

from preread.cli.site import DEFAULT_CONFIG, ConfigOption, opened, record
from preread.cli.terminal import fail, one_line_errors, say
from preread_inference.errors import OperatorError

app = typer.Typer(help="Who may log in to the console.", no_args_is_help=True)

_SHORTEST_PASSWORD = 12


@app.command()
@one_line_errors()
def add(
    name: str,
    reader: Annotated[
        str | None,
        typer.Option(
            metavar="FAMILY^GIVEN", help="Let them review findings, and verify reports in this name."
        ),
    ] = None,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Add a user, or give one a new password. Without a terminal, it is read from standard input."""
    from preread.ledger.people import People, User, hashed

    if not re.fullmatch(r"[\w.@-]{1,64}", name):
        raise OperatorError("a user's name is 1 to 64 letters, digits, or any of . _ @ -")
    if reader is not None and not (
        re.fullmatch(r"[^\\=^]+(\^[^\\=^]*){1,4}", reader) and reader.isprintable() and len(reader) <= 64
    ):
        raise OperatorError("write --reader as FAMILY^GIVEN, in up to 64 characters")
    with opened(config) as (_, database):
        if sys.stdin.isatty():
            password = typer.prompt("Password", hide_input=True, confirmation_prompt=True)
        else:
            password = sys.stdin.readline().rstrip("\r\n")
        if len(password) < _SHORTEST_PASSWORD:
            raise OperatorError(f"a password has at least {_SHORTEST_PASSWORD} characters")
        people = People(database)
        known = people.user(name)
        people.put(
            User(
                known.name if known else name,
                hashed(password),
                reader or (known.reader_name if known else None),
            )
        )
        record(database, "user changed" if known else "user added", detail=name)
    say(f"{'Changed' if known else 'Added'} {name}.")


@app.command()
@one_line_errors()
def remove(name: str, config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Remove a user, who is logged out at once."""
    from preread.ledger.people import People

    with opened(config) as (_, database):
        if not People(database).remove(name):
            fail("there is no such user")
        record(database, "user removed", detail=name)
    say(f"Removed {name}.")


@app.command("list")
@one_line_errors()
def list_users(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """List the users."""
    from preread.ledger.people import People

    with opened(config) as (_, database):
        for user in People(database).users():
            say(user.name, f"  reader: {user.reader_name}" if user.reader_name else "")
