"""Finds nondeterminism by changing one condition at a time."""
