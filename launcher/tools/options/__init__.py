"""Parses the command-line options of each family of tools."""
