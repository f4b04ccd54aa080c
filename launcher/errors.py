"""The one exception that is the user's to mend. Any other is the system's fault, or a bug."""


class UserError(Exception):
    """Bad usage or unreadable input. The message is one line, and gives the remedy where there is one."""
