"""The logs that a build directory or a worker gathers over time."""
