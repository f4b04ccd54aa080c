"""Says why rules ran in the last build, and which outputs are stale now."""
