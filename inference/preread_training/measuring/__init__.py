"""Run each kind of bundle over held-out images, and count what it got right."""
