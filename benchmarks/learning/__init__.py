"""Accuracy against the size of the data, for fresh, additional and automatic training."""
