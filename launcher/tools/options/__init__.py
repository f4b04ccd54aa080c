"""The command-line options of each family of tools."""
