"""The build tool's graph: rules, declared files, CMake's names, and order."""
