"""Long runs against real processes. None of this is installed with preread."""
