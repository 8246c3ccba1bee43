"""What can go wrong. Each kind says whose fault it is, and no message holds header text."""


class UnreadableImageError(Exception):
    """The image is damaged or past a limit. Trying again will not help."""


class DeclinedError(Exception):
    """The image is whole, but an analysis cannot judge it. Someone may be waiting for a result."""


class OutOfScopeError(DeclinedError):
    """Nobody expects a result for such an image."""


class OperatorError(Exception):
    """The installation or its settings are at fault, not a study. The message says what to mend."""
