"""Hand jobs to workers and take their outcomes back."""
