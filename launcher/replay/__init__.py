"""Restores recorded actions, runs them in a sandbox, and varies their conditions."""
