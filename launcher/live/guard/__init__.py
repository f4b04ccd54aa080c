"""Keeps readers away from unfinished files."""
