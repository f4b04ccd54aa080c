"""How one command is to be started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple


class Streams(NamedTuple):
    """Descriptors."""

    stdin: int
    stdout: int
    stderr: int


class Launch(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    cwd: str = "/"
    umask: int = 0o022
    fixed_addresses: bool = False
    sandbox: tuple[str, ...] = ()  # bubblewrap and its arguments
    timeout: float | None = None

    def check(self) -> None:
        """A log's words are a stranger's, and on their way into the sandbox a null byte would end one early."""
        if "\0" in "".join([*self.argv, *self.env, *self.env.values(), self.cwd, *self.sandbox]):
            raise ValueError("embedded null byte")

    @contextmanager
    def unwrapped(self) -> Iterator[tuple["Launch", list[int]]]:
        """What to execute for it, and the descriptors to leave open.

        Bubblewrap starts outside the sandbox, so the recorded environment must not be its own. It reads that from a
        descriptor, where other users cannot see it.
        """
        if not self.sandbox:
            yield self, []
            return
        program, *options = self.sandbox
        settings = [word for name, value in self.env.items() for word in ("--setenv", name, value)]
        with in_memory(os.fsencode("\0".join([*options, "--chdir", self.cwd, *settings, ""]))) as words:
            argv = [program, "--args", str(words), "--", *self.argv]
            yield self._replace(argv=argv, env={}, cwd="/", sandbox=()), [words]


@contextmanager
def in_memory(content: bytes) -> Iterator[int]:
    with open(os.memfd_create("inkdry"), "w+b") as file:
        file.write(content)
        file.seek(0)
        yield file.fileno()
