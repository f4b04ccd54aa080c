"""Writes the script beside a kept tree. Its arguments replace the command, so `run.sh sh` gives a shell there."""

import os
import shlex
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from launcher.log.secrets import Secrets
from launcher.replay.execute.processes import ProcessSpec
from launcher.replay.inputs.secrets import with_shell_variables

_HEAD = "#!/bin/sh\n# Runs one recorded action again. With arguments, such as `sh`, runs those in its place.\n"
_BETWEEN = " || exit\n[ $# -eq 0 ] || exit 0\n"


def write_script(directory: str, specs: Iterable[tuple[ProcessSpec, Mapping[str, str | None]]], confined: bool) -> str:
    """Write the script, and return its path. Inherited variables may be secrets, so they stay out of it."""
    script = Path(directory, "run.sh")
    script.unlink(missing_ok=True)
    confine = [sys.executable, "-I", "-m", "launcher.replay.confine", directory] if confined else []
    script.write_bytes(os.fsencode(_HEAD + _BETWEEN.join(_command(*each, confine) for each in specs) + "\n"))
    script.chmod(0o755)
    return str(script)


def _command(spec: ProcessSpec, own: Mapping[str, str | None], confine: list[str]) -> str:
    removed = [word for name, value in own.items() if value is None for word in ("-u", name)]
    env = ["env", *removed, *(f"{name}={value}" for name, value in own.items() if value is not None)]
    setarch = ["setarch", "-R"] if spec.fixed_addresses else []
    sandbox = [*spec.sandbox, "--chdir", spec.cwd] if spec.sandbox else []
    enter = "" if spec.sandbox else f"cd {_joined([spec.cwd])} && "
    way = ["sandboxed" if spec.sandbox else "moved"] if confine else []
    start = _joined([*confine, *way, *setarch, *sandbox, *env])
    default = f"[ $# -gt 0 ] || set -- {_joined(spec.argv)}"
    return f'({default}\n {enter}umask {spec.umask:03o} && exec {start} "$@")'


def _joined(words: Iterable[str]) -> str:
    """Quoted for the shell, with a reference to its variable in place of each secret."""
    secrets = Secrets(os.environ)
    return " ".join(with_shell_variables(secrets.hide(word), shlex.quote) for word in words)
