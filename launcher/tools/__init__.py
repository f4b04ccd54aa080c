"""Parses the command lines of compilers, linkers, archivers, TableGen and other launchers."""
