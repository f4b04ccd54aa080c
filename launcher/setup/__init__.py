"""What `cmake`, `run`, `node`, `demo` and `doctor` do."""
