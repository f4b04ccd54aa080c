"""Reads the plan of a Ninja build."""
