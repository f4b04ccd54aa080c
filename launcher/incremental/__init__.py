"""Makes an incremental build equal a clean one: finds the stale outputs, and has the build tool remake them."""
