"""Races, fixes, differences and toolchains, as functions of a log."""
