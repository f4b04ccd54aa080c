"""What the options of compilers, linkers, TableGen and other launchers mean."""
