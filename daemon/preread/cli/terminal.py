"""What all commands share: where output goes, progress, and how an error looks."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn
from rich.text import Text

from preread_inference.errors import OperatorError

EXIT_FAILED = 1
EXIT_MISCONFIGURED = 2


def say(*parts: str | tuple[str, str]) -> None:
    """One line of text, with a style where one is given. No header value can steer the terminal."""
    styled = ((part, "") if isinstance(part, str) else part for part in parts)
    line = Text.assemble(*((printable(words), style) for words, style in styled))
    Console(highlight=False, soft_wrap=True).print(line)


def printable(words: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in words)


def print_json(values: object, indent: int | None = 2) -> None:
    print(json.dumps(values, indent=indent, default=lambda record: record.model_dump()), flush=True)


def fail(words: str) -> NoReturn:
    typer.echo(f"preread: {words}", err=True)
    raise typer.Exit(EXIT_FAILED)


def progress_bar() -> Progress:
    """On stderr, and only on a terminal."""
    console = Console(stderr=True)
    return Progress(
        *Progress.get_default_columns(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )


@contextmanager
def one_line_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # as under `| head`, which Typer ends quietly
    except (OperatorError, OSError) as error:
        typer.echo(f"preread: {error}", err=True)
        raise typer.Exit(EXIT_MISCONFIGURED) from None
