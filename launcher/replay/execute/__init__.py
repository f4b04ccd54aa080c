"""Runs a replayed command, confined, and compares its results."""
