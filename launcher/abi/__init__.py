"""Collects compiler versions and ABI settings from objects, tools and headers."""
