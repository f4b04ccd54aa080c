"""Defines inkdry's exit statuses, and the exception for errors that the user can correct.

Any other exception is a system error or a bug.
"""

BAD_INPUT = 2
REFUSED = 75  # EX_TEMPFAIL; `EXIT_REFUSED` in the launcher
KILLED = 137  # as a shell gives SIGKILL; recorded for a command whose launcher was lost


class UserError(Exception):
    """Bad usage or unreadable input. The message is one line, and gives the remedy where there is one."""
