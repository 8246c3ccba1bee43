"""Take results to their destinations."""
