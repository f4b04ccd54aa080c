"""The one exception that is the user's to mend, and the statuses that inkdry gives. Any other exception is the system's
fault, or a bug."""

BAD_INPUT = 2
REFUSED = 75  # EX_TEMPFAIL; `EXIT_REFUSED` in the launcher
KILLED = 137  # as a shell gives SIGKILL; recorded for a command whose launcher was lost


class UserError(Exception):
    """Bad usage or unreadable input. The message is one line, and gives the remedy where there is one."""
