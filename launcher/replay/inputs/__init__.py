"""Finds and checks the files that a replayed action needs."""
