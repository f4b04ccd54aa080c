"""Finds the files that a rule reads or writes without declaring them, where that is no race."""
