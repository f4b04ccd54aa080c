"""Joins and compares the logs of a distributed build."""
