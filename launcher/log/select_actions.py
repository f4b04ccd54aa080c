"""Selects actions for `--only` and `--target`."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Iterator

from launcher.log.records import Action

_OPTION = re.compile(r"""(?<![^\s"'])-[^\s"';&|]+""")
_ROOT = re.compile(r"^\$\{\w+\}/")


def matching(actions: Iterable[Action], globs: Iterable[str]) -> list[Action]:
    """The actions whose id, target, kind or one output matches any glob; all of them if there is no glob.

    A path matches in its normalized form, relative to its root, or by its base name. `*` also matches `/`. A name with
    brackets in it matches itself. A glob that begins with `-` matches an argument, such as `-gen-rewriters`.
    """
    globs = [glob.removeprefix("./") for glob in globs]
    name, option = _matcher(globs), _matcher([glob for glob in globs if glob.startswith("-")])
    has_options = any(glob.startswith("-") for glob in globs)
    return [
        action
        for action in actions
        if not globs or any(map(name, _names(action))) or (has_options and any(map(option, _options(action))))
    ]


def of_targets(actions: Iterable[Action], globs: Iterable[str]) -> list[Action]:
    """The actions whose target matches any glob; all of them if there is no glob."""
    globs = list(globs)
    matches = _matcher(globs)
    return [action for action in actions if not globs or (action.target and matches(action.target))]


def _matcher(globs: list[str]) -> Callable[[str], object]:
    return re.compile("|".join(f"{fnmatch.translate(glob)}|{re.escape(glob)}" for glob in globs)).fullmatch


def _options(action: Action) -> Iterator[str]:
    """Also those inside a shell command. LLVM's tools take `--name` and `-name` alike."""
    for word in _OPTION.findall(action.text):
        yield from (word, word[1:] if word.startswith("--") else f"-{word}")


def _names(action: Action) -> Iterator[str]:
    yield action.kind
    if action.target is not None:
        yield action.target
    for path in (action.id, *(output.path for output in action.outputs)):
        yield from (path, _ROOT.sub("", path), path.rpartition("/")[2])
