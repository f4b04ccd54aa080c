"""Parsers for shell text, depfiles and response files."""
