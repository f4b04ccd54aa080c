"""Finds the conflicts in a log, by the rules of `launcher.race_model`.

`order` knows what the plans guarantee, `writers` who changes each file, and `accesses` and `listings` what each action
observed. `read_conflicts`, `write_conflicts`, `directories`, `creations` and `prerequisites` set those against each
other. `doubts` grades the conflicts that only an experiment can settle.
"""
