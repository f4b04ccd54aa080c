"""Picks actions for `--only`."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Iterator

from launcher.log.records import Action

_ROOT = re.compile(r"^\$\{\w+\}/")


def matching(actions: Iterable[Action], globs: Iterable[str]) -> list[Action]:
    """The actions whose id, target, kind or one output matches any glob; all of them if there is no glob.

    A path matches in its normalized form, relative to its root, or by its base name. `*` also matches `/`. A name with
    brackets in it matches itself.
    """
    return _named(actions, [glob.removeprefix("./") for glob in globs], _names)


def of_targets(actions: Iterable[Action], globs: Iterable[str]) -> list[Action]:
    """The actions whose target matches any glob; all of them if there is no glob."""
    return _named(actions, list(globs), lambda action: [action.target] if action.target else [])


def _named(actions: Iterable[Action], globs: list[str], names: Callable[[Action], Iterable[str]]) -> list[Action]:
    pattern = re.compile("|".join(f"{fnmatch.translate(glob)}|{re.escape(glob)}" for glob in globs))
    return [action for action in actions if not globs or any(map(pattern.fullmatch, names(action)))]


def _names(action: Action) -> Iterator[str]:
    yield action.kind
    if action.target is not None:
        yield action.target
    for path in (action.id, *(output.path for output in action.outputs)):
        yield from (path, _ROOT.sub("", path), path.rpartition("/")[2])
