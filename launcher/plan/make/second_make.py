"""Runs a second make on a running make's makefiles, with a library that keeps it from having any effect.

shims/reread/reread.c says what that library does, and what its variables mean.
"""

import contextlib
import os
import select
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Mapping

from msgspec import Struct

from launcher.errors import UserError
from launcher.native import shared_file
from launcher.plan.api import Invocation
from launcher.plan.paths import content, optional_content
from launcher.syscalls import pidfd_open

MAX_SECONDS = 120

_INHERITED = ("MAKEFLAGS", "GNUMAKEFLAGS", "MFLAGS")  # the caller passes on what matters of these, but no jobserver
# The library takes this variable away, so a make that could not load it stops before it reads a makefile.
_CHECK = {"INKDRY_REREAD_CHECK": "$(error this make cannot load inkdry's library)"}


class MakeOutput(Struct, frozen=True):
    status: int
    output: str
    errors: str
    listing: bytes


def run_second_make(invocation: Invocation, words: Iterable[str], variables: Mapping[str, str]) -> MakeOutput:
    env = {name: value for name, value in invocation.env.items() if name not in _INHERITED}
    own_preloads = [name for name in env.get("LD_PRELOAD", "").replace(" ", ":").split(":") if "libinkdry-" not in name]
    with tempfile.TemporaryDirectory(prefix="inkdry-", ignore_cleanup_errors=True) as scratch:
        # LD_PRELOAD cannot hold a space or a colon, which the installation's path may have.
        os.symlink(shared_file("libinkdry-reread.so"), library := f"{scratch}/libinkdry-reread.so")
        env |= {
            "INKDRY_DISABLE": "1",
            "INKDRY_REREAD": scratch,
            "INKDRY_REREAD_TRANSCRIPT": _transcript_of(invocation.pid),
            "LD_PRELOAD": ":".join(filter(None, [library, *own_preloads])),
            **_CHECK,
            **variables,
        }
        status = _run(invocation, ["--eval=$(INKDRY_REREAD_CHECK)", *words], env, scratch)
        output, errors = (os.fsdecode(content(f"{scratch}/{name}")) for name in ("output", "errors"))
        if "inkdry cannot confine" in errors:
            raise UserError("without Landlock, a makefile's $(shell) can only be followed under `inkdry run`")
        return MakeOutput(status, output, errors, optional_content(f"{scratch}/listing"))


def _run(invocation: Invocation, words: list[str], env: dict[str, str], scratch: str) -> int:
    with open(f"{scratch}/output", "wb") as output, open(f"{scratch}/errors", "wb") as errors:
        try:
            make = subprocess.Popen(
                [invocation.argv[0], *words],
                executable=invocation.executable,
                cwd=invocation.cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                start_new_session=True,  # a $(shell) that asks at the terminal fails, and does not wait
            )
        except OSError as error:
            raise UserError(f"cannot run {invocation.executable!r}: {error.strerror}") from error
    # Popen.wait with a timeout polls, which would delay the first job of every make.
    with open(pidfd_open(make.pid), "rb") as ended:
        poll = select.poll()
        poll.register(ended, select.POLLIN)
        if poll.poll(MAX_SECONDS * 1000):
            return make.wait()
    with contextlib.suppress(ProcessLookupError):
        os.killpg(make.pid, signal.SIGKILL)
    make.wait()
    raise UserError(f"make took more than {MAX_SECONDS} s to read its makefiles")


def _transcript_of(pid: int) -> str:
    """Returns the path of a make's transcript, or "" if the jobs library is not loaded into it."""
    with contextlib.suppress(OSError):
        for number in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                if os.readlink(path := f"/proc/{pid}/fd/{number}").startswith("/memfd:inkdry-transcript"):
                    return path
    return ""
