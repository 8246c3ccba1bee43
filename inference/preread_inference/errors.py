"""What can go wrong. Each kind says whose fault it is, and no message holds header text."""


class UnreadableImageError(Exception):
    """The image is damaged or past a limit. Trying again will not help."""


class OperatorError(Exception):
    """The installation or its settings are at fault, not a study. The message says what to mend."""
