"""Reads what is particular to CMake in a plan."""
