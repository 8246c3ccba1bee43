"""The web port: the console, health and metrics, and STOW-RS."""
