"""Finds where two compilers read one header differently."""
