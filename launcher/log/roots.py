"""Converts between absolute paths and paths that start with a named root.

`${SOURCE}/lib/a.cpp` is the same text in every checkout. Text that already looks like a root's name is kept apart by
writing its dollar sign as `${}`, so `expand(normalize(text))` only ever changes the spelling of a root.
"""

import os
import re
from collections.abc import Mapping

SOURCE = "SOURCE"
BUILD = "BUILD"

_NAME = re.compile(r"\$\{([A-Z][A-Z0-9_]*)?\}")
_LOOKALIKE = re.compile(r"\$(?=\{(?:[A-Z][A-Z0-9_]*)?\})")
# A root counts where a path can begin: not inside a longer path, but straight after an option such as `-I`.
_BEFORE = r"(?P<before>(?<![\w.+~/}-])(?:--?[A-Za-z_-]+|//)?)"
_AFTER = r"(?![\w.+~@-])"


class Roots:
    """Each root's real directory, and the other spellings (through symlinks) that commands use for it.

    The longest root wins where one lies inside another. Of two equal roots, as in an in-source build, the first does.
    """

    def __init__(self, directories: Mapping[str, str], aliases: Mapping[str, str] | None = None) -> None:
        self.directories = dict(directories)
        self.aliases = dict(aliases or {})
        names = {directory: name for name, directory in reversed(self.directories.items())} | self.aliases
        names.pop("/", None)
        self.spellings = dict(sorted(names.items(), key=lambda item: -len(item[0])))
        self._prefixes = [(f"{one}/", slice(len(one), None), f"${{{name}}}") for one, name in self.spellings.items()]
        self._encoded = [(os.fsencode(one), name) for one, name in self.spellings.items()]
        choices = "|".join(map(re.escape, self.spellings)) or "(?!)"
        self._pattern = re.compile(f"{_BEFORE}(?P<root>{choices}){_AFTER}")

    def path(self, absolute: str) -> str:
        """The normalized form of one absolute path."""
        root, closed = "", absolute + "/"
        for prefix, cut, name in self._prefixes:
            if closed.startswith(prefix):
                root, absolute = name, absolute[cut]
                break
        return root + (escape(absolute) if "${" in absolute else absolute)

    def normalize(self, text: str) -> str:
        """Replace the roots anywhere in an argument, a shell command or a variable's value."""
        text = escape(text)
        if not any(map(text.__contains__, self.spellings)):
            return text
        return self._pattern.sub(lambda found: f"{found['before']}${{{self.spellings[found['root']]}}}", text)

    def expand(self, text: str) -> str:
        """Turn a normalized path or text back into one for these roots."""
        if "${" not in text:
            return text
        return _NAME.sub(lambda found: self.directories.get(found[1], found[0]) if found[1] else "$", text)

    def embedded(self, content: bytes) -> tuple[str, ...]:
        """The names of the roots whose absolute path stands in a file's content."""
        found = set()
        for spelling, name in self._encoded:
            if spelling in content:
                found.add(name)
                content = content.replace(spelling, b"")
        return tuple(sorted(found))

    def substitute(self, content: bytes) -> bytes:
        """A file's content with each root's absolute path replaced by its name."""
        for spelling, name in self._encoded:
            content = content.replace(spelling, f"${{{name}}}".encode())
        return content


def is_under_root(path: str) -> bool:
    """Whether a normalized path belongs to the project, and not to the system."""
    return path.startswith("${")


def escape(text: str) -> str:
    """Keep text that looks like a root's name from being taken for one."""
    return _LOOKALIKE.sub("${}", text) if "${" in text else text
