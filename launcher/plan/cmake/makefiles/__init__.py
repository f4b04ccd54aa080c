"""Reads the plan of CMake's Unix Makefiles."""
