"""Opens what the commands call LOG: a log file, a bundle, a build directory or a state directory."""

import os
from contextlib import suppress

from msgspec.structs import replace

from launcher.errors import UserError
from launcher.log.history.latest import Fold, without_departed
from launcher.log.history.log_dir import STATE_NAME, await_coordinators, in_progress, log_paths, state_directory
from launcher.log.history.worker_dir import SETTINGS
from launcher.log.plan_uses import completed
from launcher.log.reader import read_as_written, read_header
from launcher.log.records import Header, Log, Plan
from launcher.log.roots import BUILD


def load(path: str, brief: bool = False) -> Log:
    """`brief` is quicker, and leaves each action's sets of paths, such as `missing` and `depends`, empty."""
    try:
        if os.path.isdir(path):
            return _load_directory(os.path.realpath(path), brief)
        await_coordinators(os.path.dirname(os.path.dirname(os.path.realpath(path))))
        return completed(_load_file(path, {}, brief))
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    except OSError as error:
        raise UserError(f"{error.filename or path}: {error.strerror}") from error


def _load_file(path: str, known_plans: dict[str, Plan], brief: bool) -> Log:
    with open(path, "rb") as file:
        running = in_progress(file)
        log = read_as_written(file, known_plans, brief)
    log.truncated &= not running
    return log


def _load_directory(directory: str, brief: bool) -> Log:
    own, chosen = os.path.join(directory, STATE_NAME), state_directory(directory)
    for state in {own, chosen, directory}:
        await_coordinators(state)
    # INKDRY_DIR may hold the logs of several build directories.
    builds = {path: _build_of(path) for path in log_paths(chosen)} if chosen != own else {}
    if paths := [path for path, build in builds.items() if build == directory]:
        return _present(paths, brief)
    if paths := log_paths(own):
        log = _present(paths, brief)
        return replace(log, header=_moved(log.header, directory))
    if paths := log_paths(directory) or [path for path, build in builds.items() if build and not os.path.isdir(build)]:
        return _present(paths, brief)
    if os.path.isfile(os.path.join(directory, SETTINGS)):
        raise UserError("that node has run no job yet")
    raise UserError("no build has been logged there: configure it with `inkdry cmake` or use `inkdry run`, and build")


def _build_of(path: str) -> str | None:
    with suppress(FileNotFoundError, UserError), open(path, "rb") as file:
        return read_header(file).roots.get(BUILD)
    return None


def _present(paths: list[str], brief: bool) -> Log:
    known_plans: dict[str, Plan] = {}
    fold, unreadable = Fold(), []
    for path in paths:
        try:
            if os.path.getsize(path):
                fold.add(_load_file(path, known_plans, brief))
        except FileNotFoundError:
            continue  # folded into a later one
        except UserError as error:
            unreadable.append(f"{os.path.basename(path)}: {error}")
    log = fold.result()
    if log is None:
        raise UserError(unreadable[-1] if unreadable else "its logs are empty")
    log.gaps += unreadable
    return completed(without_departed(log))


def _moved(header: Header, directory: str) -> Header:
    """Point the roots to where the files are now. Their old places remain as aliases."""
    old = header.roots.get(BUILD, directory)
    if old == directory or (os.path.isdir(old) and not os.path.isdir(os.path.join(old, STATE_NAME))):
        return header
    roots, aliases = dict(header.roots), dict(header.aliases)
    for name, root in header.roots.items():
        beside = os.path.normpath(os.path.join(directory, os.path.relpath(root or "/", old or "/")))
        if root == old or (not os.path.isdir(root) and os.path.isdir(beside)):
            roots[name] = beside
            aliases.setdefault(root, name)
    return replace(header, roots=roots, aliases=aliases)
