"""Settles by experiment whether a lookup or a listing is a race."""
