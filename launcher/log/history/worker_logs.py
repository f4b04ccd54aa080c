"""Reads every job in a node's directory. Its present state would keep only the last of those that are alike."""

import os

from launcher.errors import UserError
from launcher.log.history.log_dir import SUFFIX, log_paths
from launcher.log.history.state_location import STATE_NAME
from launcher.log.history.worker_dir import SETTINGS, node_header
from launcher.log.reader import read_header, read_log
from launcher.log.records import Log


def node_logs(directory: str) -> list[Log] | None:
    """None if this is not the directory of a node, its state directory, or one that its logs were copied to."""
    if not os.path.isdir(directory):
        return None
    loose = [os.path.join(directory, name) for name in sorted(os.listdir(directory)) if name.endswith(SUFFIX)]
    paths = log_paths(os.path.join(directory, STATE_NAME)) or log_paths(directory) or loose
    if not os.path.isfile(os.path.join(directory, SETTINGS)) and not any(map(_is_of_node, paths)):
        return None
    return [log for path in paths if (log := _read(path)) and log.header.role == "node"]


def _is_of_node(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return read_header(file).role == "node"
    except (OSError, UserError):
        return False


def _read(path: str) -> Log | None:
    """The node may be at work, so a log may be empty yet, or rotated away."""
    try:
        with open(path, "rb") as file:
            return read_log(file) if file.peek(1) else None
    except FileNotFoundError:
        return None
    except UserError as error:
        return Log(header=node_header(""), gaps=[f"{path}: {error}"])
