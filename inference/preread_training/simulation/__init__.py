"""Disease and anatomy that the public data lacks, made from real images."""
