"""Large sets of files, and fast questions about them."""
