"""Takes secrets out of records on their way into a log."""

import re

from msgspec.structs import replace

from launcher.log.format.frames import changed_strings
from launcher.log.records import Action, Command
from launcher.log.secrets import Secrets

_DIGEST = re.compile(r"[0-9a-f]{64}")


def hide_in_texts(action: Action, secrets: Secrets) -> Action:
    """In an action's commands and messages. Its paths and ids are left to `hide_in_lines`."""
    texts = list(map(_text_of, action.commands))
    texts += [*(hold.message for hold in action.holds), *action.notes.values(), action.unchecked or ""]
    if not secrets.occur_in(text := "\n".join(texts)):
        return action
    for word in (word for command in action.commands for word in command.argv):
        secrets.learn_argument(word)
    secrets.learn_definitions(text)
    return replace(
        action,
        commands=tuple(_hide_in_command(command, secrets) for command in action.commands),
        holds=tuple(replace(hold, message=secrets.hide(hold.message)) for hold in action.holds),
        notes={name: secrets.hide(text) for name, text in action.notes.items()},
        unchecked=action.unchecked and secrets.hide(action.unchecked),
    )


def hide_in_lines(lines: bytes, secrets: Secrets) -> bytes:
    """In every string of some encoded records, whatever its field. Few lines have any, so few are parsed."""
    if not secrets.occur_in_paths(lines):
        return lines

    def hide(text: str) -> str:
        hidden = secrets.hide_in_path(text)
        # A digest may hold a short secret's digits by chance.
        return text if _DIGEST.fullmatch(text) and not re.fullmatch(r"\$\{[\w.]+\}", hidden) else hidden

    return b"".join(
        changed_strings(line, hide) if secrets.occur_in_paths(line) else line + b"\n"
        for line in lines.split(b"\n")[:-1]
    )


def _text_of(command: Command) -> str:
    values = (*command.responses.values(), *command.env.values(), *filter(None, command.pins.values()))
    return "\n".join([" ".join(command.argv), " ".join(command.ran or ()), *values])


def _hide_in_command(command: Command, secrets: Secrets) -> Command:
    hide = secrets.hide
    return replace(
        command,
        argv=tuple(map(hide, command.argv)),
        ran=command.ran and tuple(map(hide, command.ran)),
        env={name: hide(value) for name, value in command.env.items()},
        pins={name: value and hide(value) for name, value in command.pins.items()},
        responses={path: hide(text) for path, text in command.responses.items()},
    )
