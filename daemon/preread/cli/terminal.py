"""What all commands share: where output goes, progress, and how an error looks."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from preread_inference.errors import OperatorError

EXIT_FAILED = 1
EXIT_MISCONFIGURED = 2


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
