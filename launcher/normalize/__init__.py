"""Adds options and variables to commands, so that outputs do not depend on chance, the directory or the caller."""
