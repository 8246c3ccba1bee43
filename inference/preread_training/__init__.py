"""Training and evaluation of bundles. Needs the extra `train`."""
