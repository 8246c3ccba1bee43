"""One line for each event, on stderr or in the journal. None holds a name, patient id or accession."""

import logging
import sys
import warnings

import structlog

from preread import systemd

_PRIORITIES = {"DEBUG": 7, "INFO": 6, "WARNING": 4, "ERROR": 3, "CRITICAL": 2}


class _Stderr(logging.Handler):
    """Looks `sys.stderr` up for each line, because a progress bar replaces it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


class _Journal(_Stderr):
    """Each key of an event becomes a field, as in `journalctl PREREAD_JOB=12`."""

    def emit(self, record: logging.LogRecord) -> None:
        event = record.msg if isinstance(record.msg, dict) else {}
        fields = {f"PREREAD_{key.upper()}": value for key, value in event.items() if key != "exc_info"}
        about = {"PRIORITY": _PRIORITIES.get(record.levelname, 6), "SYSLOG_IDENTIFIER": "preread"}
        if not systemd.journal({"MESSAGE": self.format(record), **about, **fields}):
            super().emit(record)


def set_level(level: str) -> None:
    for package in ("preread", "preread_inference", "preread_training"):
        logging.getLogger(package).setLevel(level.upper())


def configure(level: str = "info") -> None:
    stamps = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper("%Y-%m-%d %H:%M:%S", utc=False),
    ]
    # The journal keeps the time and the level itself.
    if in_journal := systemd.logs_to_journal():
        stamps = []
    structlog.configure(
        processors=[*stamps, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],  # type: ignore[list-item]
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    # Rich tracebacks would print local variables, and with them headers.
    renderer = structlog.dev.ConsoleRenderer(
        colors=False, pad_event_to=0, pad_level=False, exception_formatter=structlog.dev.plain_traceback
    )
    handler = _Journal() if in_journal else _Stderr()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=stamps))  # type: ignore[arg-type]
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    set_level(level)
    # These libraries quote header values in their complaints. We log the outcome ourselves.
    for package in ("highdicom", "pydicom", "pynetdicom", "python_multipart"):
        # Not by level, which pydicom sets anew when it is imported.
        logging.getLogger(package).propagate = False
        logging.getLogger(package).handlers = [logging.NullHandler()]
        warnings.filterwarnings("ignore", module=package)
    # Some of their warnings are raised in the name of the caller.
    warnings.filterwarnings("ignore", category=UserWarning, module="preread")
