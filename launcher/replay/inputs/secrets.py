"""Puts the secrets that a log hides back into its commands and paths, from the replayer's own environment."""

import os
import re
from collections.abc import Callable
from contextlib import suppress

from launcher.log.records import Action
from launcher.log.roots import Roots
from launcher.log.secrets import MissingSecret, hidden_names, reveal


class RevealingRoots(Roots):
    """Roots that also put hidden values back. All text that replay takes from a log goes through `expand`."""

    def expand(self, text: str) -> str:
        with suppress(MissingSecret):  # such an action is not run
            text = reveal(text, os.environ)
        return super().expand(text)


def with_shell_variables(text: str, quote: Callable[[str], str]) -> str:
    """Quote text as one word of a shell. Each hidden value becomes its variable, which must then be set."""
    parts = enumerate(re.split(r"\$\{secret\.(\w+)\}", text))
    return "".join(f'"${{{part}:?}}"' if at % 2 else quote(part) for at, part in parts) or "''"


def secret_names(action: Action) -> list[str]:
    """The variables whose values the action's commands need."""
    values = (value or "" for command in action.commands for value in (command.cwd, *command.env.values()))
    return sorted(set(hidden_names(" ".join([action.text, *values]))))
