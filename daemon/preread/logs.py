"""One line for each event, on stderr. No line holds a name, a patient id or an accession number."""

import logging
import sys
import warnings

import structlog


class _Stderr(logging.Handler):
    """Looks `sys.stderr` up for each line, because a progress bar replaces it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def configure(level: str = "info") -> None:
    stamps = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper("%Y-%m-%d %H:%M:%S", utc=False),
    ]
    structlog.configure(
        processors=[*stamps, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],  # type: ignore[list-item]
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    # Rich tracebacks would print local variables, and with them headers.
    renderer = structlog.dev.ConsoleRenderer(
        colors=False, pad_event_to=0, pad_level=False, exception_formatter=structlog.dev.plain_traceback
    )
    handler = _Stderr()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=stamps))  # type: ignore[arg-type]
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for package in ("preread", "preread_inference", "preread_training"):
        logging.getLogger(package).setLevel(level.upper())
    # These libraries quote header values in their complaints. We log the outcome ourselves.
    for package in ("highdicom", "pydicom", "pynetdicom"):
        logging.getLogger(package).setLevel(logging.CRITICAL + 1)
        warnings.filterwarnings("ignore", module=package)
    # Some of their warnings are raised in the name of the caller.
    warnings.filterwarnings("ignore", category=UserWarning, module="preread")
