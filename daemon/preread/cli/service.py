"""`preread run` and `preread worker`."""

import os
import signal
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from preread import logs
from preread.cli.terminal import one_line_errors

if TYPE_CHECKING:
    from preread.config import Config

ConfigOption = Annotated[Path, typer.Option(help="The configuration file.", metavar="FILE")]


@one_line_errors()
def run(config: ConfigOption) -> None:
    """Receive studies, have them analysed and deliver the results, until SIGTERM or Ctrl-C."""
    settings = load_config(config)
    from preread import gateway

    stop = threading.Event()
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, lambda *_: stop.set())
    with gateway.running(settings):
        # A signal that lands on another thread does not end an endless wait.
        while not stop.wait(0.5):
            pass
    # pynetdicom's threads would keep the process alive for as long as a silent peer holds them.
    os._exit(0)


@one_line_errors()
def worker(config: ConfigOption) -> None:
    """Analyse the jobs that `preread run` puts on the broker."""
    settings = load_config(config)
    from preread.dispatch import celery_worker

    celery_worker.serve(settings)


def load_config(path: Path) -> "Config":
    from preread.config import Config

    settings = Config.from_toml(path)
    logs.configure(settings.log_level)
    return settings
