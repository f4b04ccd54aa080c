"""The `inkdry` command: one thin file a subcommand."""
