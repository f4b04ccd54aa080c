"""Guards commands whose system calls cannot be watched."""
