"""Tells Ninja which rules to run though their times look current.

A line in .ninja_log with another hash of the command does that. The line is marked by its times, and differs from the
one before in one bit, so that it can be taken back.

Under `inkdry cmake` the check is a step of a Ninja that has already read its log, but has yet to look at any output.
So there an output is also made to look old. A `restat` rule heeds no time but the log's, and its output has to look
missing: it has another name until Ninja has looked.
"""

import os
import re
import time
from collections.abc import Collection, Iterable
from contextlib import suppress

from launcher.incremental.marks import NAME, append
from launcher.plan.base import StoredPlan
from launcher.plan.ninja.logs import BuildLog
from launcher.plan.paths import mtime, optional_content
from launcher.plan.rule import PlanRule

_MARK = b"999999999"
_LINE = re.compile(rb"^(\d+)\t\d+\t(-?\d+)\t([^\t\n]*)\t([0-9a-f]+)$", re.MULTILINE)
_LOGS, _ASIDE = "ninja-logs", "aside"
_SUFFIX = ".inkdry-aside"
_MANIFEST_STEPS = (b"VerifyGlobs.cmake", b"--regenerate-during-build")
_POLL_SECONDS = 0.001


def log_path(plan: StoredPlan) -> str:
    return os.path.join(plan.store.summary.settings["builddir"], ".ninja_log")


def build_log(plan: StoredPlan) -> BuildLog:
    log = BuildLog(log_path(plan), time.time_ns())
    log.refresh()
    return log


def has_new_command(log: BuildLog, rule: PlanRule) -> bool:
    if rule.phony or rule.generator or not (entry := log.entry(rule.names[0])):
        return False
    return log.command_hash(rule.commands[0], rule.response) not in (None, entry.command_hash)


def mark_in_log(state: str, log: str, names: Collection[str]) -> None:
    append(os.path.join(state, NAME, _LOGS), f"{log}\0")
    _set_marks(log, set(map(os.fsencode, names)))


def take_back(state: str) -> None:
    """Undo what an earlier check did, where the rule has not run since."""
    for log in set(_listed(state, _LOGS)):
        _set_marks(log, set())
    _put_back(_listed(state, _ASIDE))


def make_look_old(state: str, rules: Iterable[PlanRule], ninja: int) -> None:
    aside = []
    for rule in rules:
        output, status = rule.outputs[0], os.lstat(rule.outputs[0])
        if rule.inputs and not rule.restat:
            os.utime(output, ns=(status.st_atime_ns, 10**9), follow_symlinks=False)
        elif not os.path.isdir(output):
            # Before 1.12, Ninja then logs the output's own time, by which it must not be older than an input.
            newest = max(map(mtime, (output, *rule.inputs)))
            append(os.path.join(state, NAME, _ASIDE), f"{output}\0")
            os.rename(output, output + _SUFFIX)
            os.utime(output + _SUFFIX, ns=(status.st_atime_ns, newest), follow_symlinks=False)
            aside.append(output)
    if aside:
        _put_back_later(aside, ninja)


def _set_marks(log: str, marked: set[bytes]) -> None:
    latest = {line[2]: line for line in _LINE.findall(optional_content(log))}
    lines = [
        b"\t".join([*[_MARK if name in marked else b"0"] * 2, written, name, b"%x\n" % (int(digest, 16) ^ 1)])
        for name, (start, written, _, digest) in latest.items()
        if (start == _MARK) != (name in marked)
    ]
    if lines:
        with open(log, "ab") as file:
            file.write(b"\n" * (not optional_content(log).endswith(b"\n")) + b"".join(lines))


def _listed(state: str, name: str) -> list[str]:
    return os.fsdecode(optional_content(os.path.join(state, NAME, name))).split("\0")[:-1]


def _put_back(outputs: Iterable[str]) -> None:
    for output in outputs:
        try:
            os.link(output + _SUFFIX, output, follow_symlinks=False)  # never over what the rule has written since
        except (FileExistsError, FileNotFoundError):
            pass
        except OSError:  # a file system without links
            os.rename(output + _SUFFIX, output)
        with suppress(FileNotFoundError):
            os.unlink(output + _SUFFIX)


def _put_back_later(outputs: list[str], ninja: int) -> None:
    """Ninja looks at every file before it starts its first job."""
    earlier, (ready, readied) = set(_children(ninja) or ()), os.pipe()
    if os.fork():
        os.close(readied)
        os.read(ready, 1)  # Ninja must not go on while Ctrl-C could still end the child
        return
    try:
        os.setsid()
        os.closerange(0, readied + 1)
        while (children := _children(ninja)) is not None and not any(map(_is_job, set(children) - earlier)):
            time.sleep(_POLL_SECONDS)
        _put_back(outputs)
    finally:
        os._exit(0)


def _children(pid: int) -> list[bytes] | None:
    """None once the process has ended."""
    if optional_content(f"/proc/{pid}/stat").rpartition(b") ")[2][:1] in b"ZX":
        return None
    return optional_content(f"/proc/{pid}/task/{pid}/children").split()


def _is_job(pid: bytes) -> bool:
    """Until its exec, a child has Ninja's own command line."""
    words = optional_content(f"/proc/{int(pid)}/cmdline")
    return words.startswith(b"/bin/sh\0-c\0") and not any(step in words for step in _MANIFEST_STEPS)
