"""Reads the build tool's graph, called the plan: its rules, their declared files, and their order."""
