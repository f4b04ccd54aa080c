"""Finds dependencies that make a build wait for work that it does not use."""
