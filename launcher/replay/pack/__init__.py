"""Writes bundles, and decides what must stay out of them."""
