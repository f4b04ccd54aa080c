"""Builds and removes the scratch tree of a replayed action."""
