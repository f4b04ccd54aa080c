"""Opens what the commands call LOG: a log file, a bundle, a build directory or a state directory."""

import os
from contextlib import suppress

from msgspec.structs import replace

from launcher.errors import UserError
from launcher.log.history.latest import without_departed
from launcher.log.history.log_dir import await_coordinators, in_progress, log_paths
from launcher.log.history.read_logs import read_logs
from launcher.log.history.state_location import STATE_NAME, chosen_directory, distrust, state_directory, state_of_log
from launcher.log.history.state_upkeep import state_outside
from launcher.log.plan_uses import completed
from launcher.log.reader import read_as_written, read_header
from launcher.log.records import Header, Log, Plan
from launcher.log.roots import BUILD


def load(path: str, brief: bool = False, plans: bool = True) -> Log:
    """`brief` leaves each action's sets of paths, such as `missing` and `depends`, empty. Without `plans`, the plans of
    a log file have no rules or targets. Both are quicker."""
    try:
        if os.path.isdir(path):
            return _load_directory(os.path.realpath(path), brief)
        await_coordinators(state_of_log(os.path.realpath(path)))
        return completed(_load_file(path, {}, brief)) if plans else _load_file(path, None, brief)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    except OSError as error:
        raise UserError(f"{error.filename or path}: {error.strerror}") from error


def log_files(path: str) -> list[str]:
    """The files that a LOG stands for, oldest first."""
    if not os.path.isdir(path):
        return [path]
    directory = os.path.realpath(path)
    # INKDRY_DIR may hold the logs of several build directories.
    shared = log_paths(state_directory(directory)) if chosen_directory(directory) else []
    builds = {log: _build_of(log) for log in shared}
    return (
        [log for log, build in builds.items() if build == directory]
        or _own_logs(directory)
        or log_paths(directory)
        or [log for log, build in builds.items() if build and not os.path.isdir(build)]
    )


def is_local(path: str) -> bool:
    """Whether a LOG was recorded by this user on this host, and is still where its build left it."""
    with suppress(OSError, UserError):
        logs = log_files(path)
        return bool(logs) and all(_is_in_place(log) for log in logs if os.path.getsize(log))
    return False


def _is_in_place(log: str) -> bool:
    with open(log, "rb") as file:
        header, owner = read_header(file), os.fstat(file.fileno()).st_uid
    state, build = state_of_log(os.path.realpath(log)), header.roots.get(BUILD, "")
    return (
        (header.role, header.packed, header.host, owner) == ("build", False, os.uname().nodename, os.geteuid())
        and os.path.isdir(build)
        and state == os.path.realpath(state_directory(build))
        and not distrust(state)
    )


def _own_states(directory: str) -> list[str]:
    """A directory has both if it was built before its state was moved, or before it was configured."""
    return list(filter(None, [os.path.join(directory, STATE_NAME), state_outside(directory)]))


def _own_logs(directory: str) -> list[str]:
    return sorted((log for state in _own_states(directory) for log in log_paths(state)), key=os.path.basename)


def _load_file(path: str, known_plans: dict[str, Plan] | None, brief: bool) -> Log:
    with open(path, "rb") as file:
        running = in_progress(file)
        log = read_as_written(file, known_plans, brief)
    log.truncated &= not running
    return log


def _load_directory(directory: str, brief: bool) -> Log:
    own = _own_states(directory)
    for state in {*own, state_directory(directory), directory}:
        await_coordinators(state)
    if paths := log_files(directory):
        log = _present(paths, brief)
        is_own = state_of_log(paths[-1]) in own
        return replace(log, header=_moved(log.header, directory)) if is_own else log
    from launcher.log.history.worker_dir import SETTINGS  # with the writer, which no closing line should wait for

    if os.path.isfile(os.path.join(directory, SETTINGS)):
        raise UserError("that node has run no job yet")
    raise UserError("no build has been logged there: configure it with `inkdry cmake` or use `inkdry run`, and build")


def _build_of(path: str) -> str | None:
    with suppress(FileNotFoundError, UserError), open(path, "rb") as file:
        return read_header(file).roots.get(BUILD)
    return None


def _present(paths: list[str], brief: bool) -> Log:
    log, _, problems = read_logs(paths, brief)
    if log is None:
        raise UserError(problems[-1] if problems else "its logs are empty")
    log.gaps += problems
    return completed(without_departed(log))


def _moved(header: Header, directory: str) -> Header:
    """Point the roots to where the files are now. Their old places remain as aliases."""
    old = header.roots.get(BUILD, directory)
    if old == directory or (os.path.isdir(old) and not _own_logs(old)):
        return header
    roots, aliases = dict(header.roots), dict(header.aliases)
    for name, root in header.roots.items():
        beside = os.path.normpath(os.path.join(directory, os.path.relpath(root or "/", old or "/")))
        if root == old or (not os.path.isdir(root) and os.path.isdir(beside)):
            roots[name] = beside
            aliases.setdefault(root, name)
    return replace(header, roots=roots, aliases=aliases)
