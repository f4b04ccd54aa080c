"""The one exception that is the user's to mend, and the status of a refusal. Any other exception is the system's fault,
or a bug."""

REFUSED = 75  # EX_TEMPFAIL; `EXIT_REFUSED` in the launcher


class UserError(Exception):
    """Bad usage or unreadable input. The message is one line, and gives the remedy where there is one."""
