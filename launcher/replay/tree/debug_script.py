"""The script beside a kept tree. Its arguments replace the command, so that `run.sh sh` gives a shell in its place."""

import os
import shlex
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from launcher.replay.execute.processes import Invocation

_HEAD = "#!/bin/sh\n# Runs one recorded action again. With arguments, such as `sh`, runs those in its place.\n"
_BETWEEN = " || exit\n[ $# -eq 0 ] || exit 0\n"


def write_script(
    directory: str, invocations: Iterable[tuple[Invocation, Mapping[str, str | None]]], confined: bool
) -> str:
    """Only each launch's own variables are written. The inherited ones may be secrets."""
    script = Path(directory, "run.sh")
    script.unlink(missing_ok=True)
    confine = [sys.executable, "-I", "-m", "launcher.replay.confine", directory] if confined else []
    script.write_bytes(os.fsencode(_HEAD + _BETWEEN.join(_command(*each, confine) for each in invocations) + "\n"))
    script.chmod(0o755)
    return str(script)


def _command(invocation: Invocation, own: Mapping[str, str | None], confine: list[str]) -> str:
    removed = [word for name, value in own.items() if value is None for word in ("-u", name)]
    env = ["env", *removed, *(f"{name}={value}" for name, value in own.items() if value is not None)]
    setarch = ["setarch", "-R"] if invocation.fixed_addresses else []
    sandbox = [*invocation.sandbox, "--chdir", invocation.cwd] if invocation.sandbox else []
    enter = "" if invocation.sandbox else f"cd {shlex.quote(invocation.cwd)} && "
    way = ["sandboxed" if invocation.sandbox else "moved"] if confine else []
    start = shlex.join([*confine, *way, *setarch, *sandbox, *env])
    default = f"[ $# -gt 0 ] || set -- {shlex.join(invocation.argv)}"
    return f'({default}\n {enter}umask {invocation.umask:03o} && exec {start} "$@")'
