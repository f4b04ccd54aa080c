"""Puts the launcher into builds and onto workers, and checks that it works there."""
