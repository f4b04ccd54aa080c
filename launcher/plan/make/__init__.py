"""Reads the plan of a GNU makefile."""
