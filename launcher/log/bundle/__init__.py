"""Bundles: a log with the file contents that replay needs."""
