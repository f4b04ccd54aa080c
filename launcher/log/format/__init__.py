"""Encodes and decodes the lines and frames of a log."""
