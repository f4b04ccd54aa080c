"""Reuses one sandbox for many actions, since setting one up takes a third as long as a small compile.

Its first process is a shell that is sent each command. It is used again only if the next action would be given the very
same one, with the same mounts, host name and variables, and only if the last command left no process and no shared
memory behind. Between actions its tree is emptied.
"""

import os
import shlex
from contextlib import suppress

from launcher.replay.confine.bubblewrap import Mounts
from launcher.replay.execute.processes import Processes, ProcessSpec, ServerProcess
from launcher.replay.tree.layout import Layout
from launcher.replay.tree.remove import remove_tree, sweep

_NOT_STARTED = (126, 127)
# For the first process of a sandbox, -1 means every other one in it. Signal 0 only asks whether there is any.
_REPORT = 'set -- $? /dev/shm/*; if kill -0 -1 2>/dev/null || [ -e "$2" ]; then echo $1 used; else echo $1; fi'


class NotStarted(Exception):
    """The sandbox, its shell or the command could not be started."""


class ReusedSandbox:
    def __init__(self, processes: Processes, layout: Layout, printed: int) -> None:
        self.layout, self._processes, self._printed = layout, processes, printed
        self._mounts: Mounts | None = None
        self._spec: ProcessSpec | None = None
        self._shell: ServerProcess | None = None

    def clear(self, mounts: Mounts, directories: set[str]) -> None:
        """Leave only what the mounts need and, emptied, the next action's `directories`."""
        tree, emptied = self.layout.tree, {*mounts.own, *directories}
        self.layout.distrust()
        if self._shell and mounts == self._mounts:
            with suppress(OSError):
                left = sweep(tree, emptied, {*mounts.bound, "/dev", "/proc"}, mounts.links)
                if left.issuperset(mounts.bound):
                    self.layout.trust(left & emptied)
                    return
        self.close()
        remove_tree(tree)
        os.mkdir(tree)
        self._mounts = mounts

    def run(self, spec: ProcessSpec) -> int:
        env = {name: value for name, value in spec.env.items() if name != "PWD"}
        wanted = ProcessSpec(["/bin/sh"], env, "/", 0o022, spec.fixed_addresses, (*spec.sandbox, "--as-pid-1"))
        if self._shell is None or wanted != self._spec:
            self.close()
            self._shell, self._spec = ServerProcess(self._processes, wanted, self._printed), wanted
        enter = f"cd {shlex.quote(spec.cwd)} || exit 127; unset OLDPWD; umask {spec.umask:o}"
        line = f"({enter}; exec {shlex.join(spec.argv)}) </dev/null >&2; {_REPORT}\n"
        status, used, _ = self._shell.ask(os.fsencode(line)).strip().partition(b" ")
        if used or not status.isdigit():
            self.close()
        if not status.isdigit() or int(status) in _NOT_STARTED:
            raise NotStarted
        return int(status)

    def close(self) -> None:
        shell, self._shell = self._shell, None
        if shell:
            shell.end()
