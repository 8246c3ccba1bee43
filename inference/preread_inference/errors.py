"""What can go wrong. Each kind says whose fault it is, and no message holds header text."""

import logging
import traceback
from pathlib import Path

log = logging.getLogger(__name__)


class UnreadableImageError(Exception):
    """The image is damaged or past a limit. Trying again will not help."""


class DeclinedError(Exception):
    """The image is whole, but an analysis cannot judge it. Someone may be waiting for a result."""


class OutOfScopeError(DeclinedError):
    """Nobody expects a result for such an image."""


class OperatorError(Exception):
    """The installation or its settings are at fault, not a study. The message says what to mend."""


def unexpected(error: Exception) -> str:
    """Log where it happened, but not its message, which may quote the header. Returns a reason to report."""
    place, kind = traceback.extract_tb(error.__traceback__)[-1], type(error).__name__
    log.error("unexpected error: %s at %s:%s", kind, Path(place.filename).name, place.lineno)
    return f"the header or the pixel data could not be processed ({kind})"
