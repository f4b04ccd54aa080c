"""Settles by experiment whether a lookup, a listing or a `mkdir` is a race, and whether a path is a lock."""
