"""Send studies while everything fails, then check that each has exactly one set of results."""
