"""Finds the stale outputs of a build directory, from its logs and the disk."""
