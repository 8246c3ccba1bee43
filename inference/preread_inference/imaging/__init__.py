"""From stored objects to upright pictures."""
