"""`preread run` and `preread worker`."""

import os

from preread.cli.site import DEFAULT_CONFIG, ConfigOption, load_config
from preread.cli.terminal import one_line_errors


@one_line_errors()
def run(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Receive studies, have them analysed and deliver the results, until SIGTERM. SIGHUP reloads."""
    settings = load_config(config)
    from preread import service

    service.serve(settings, config)
    # pynetdicom's threads would keep the process alive for as long as a silent peer holds them.
    os._exit(0)


@one_line_errors()
def worker(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Analyse the jobs that `preread run` puts on the broker."""
    settings = load_config(config)
    from preread.dispatch import celery_worker

    celery_worker.serve(settings)
