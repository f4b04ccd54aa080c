"""Explains why two builds differ."""
