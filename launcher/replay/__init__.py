"""Restoring recorded actions, running them in a sandbox, and varying their conditions."""
