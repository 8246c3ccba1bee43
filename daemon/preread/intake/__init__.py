"""Accept objects, keep them, and tell when a series is complete."""
