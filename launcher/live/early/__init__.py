"""Running a due rule in the slot of a held reader, and keeping the build tool consistent with that."""
