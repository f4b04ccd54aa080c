"""Turns what an action did into its record in the log."""
