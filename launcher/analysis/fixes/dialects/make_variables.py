"""Writes the directories in a fix as the makefile's own variables, so that the fix holds for `make O=other` too."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence

from launcher.plan.fix_syntax import make_word

_REFERENCE = re.compile(r"\$[({]([A-Za-z_]\w*)[)}]")
_ASSIGNMENT = re.compile(r"^[^#\t\n=]*?(\w+)[ \t]*(:{0,3}|[?+!])=[ \t]*([^#\n]*)", re.MULTILINE)
_USUAL = ("srcdir", "top_srcdir", "CURDIR")
_DEEPEST = 8  # references within references


class DirectoryVariables:
    """Knows a variable that the command line sets, or that the makefiles set once, to plain text.

    One that is set twice, as `d` is in each fragment of a non-recursive build, may mean something else at the end.
    """

    def __init__(self, directory: str, makefiles: Iterable[str], given: Mapping[str, str]) -> None:
        self._directory = directory
        values: dict[str, str | None] = {}
        for name, operator, value in (found for text in makefiles for found in _ASSIGNMENT.findall(text)):
            values[name] = None if name in values or operator in ("+", "!") else value
        self._values = values | {"CURDIR": directory} | dict(given)

    def respell(self, lines: Sequence[str], headings: Iterable[str]) -> list[str]:
        """Rewrite the starts of file names, with the variables that these first lines of rules use."""
        spellings = {}
        for name in (*_USUAL, *(name for heading in headings for name in _REFERENCE.findall(heading))):
            if (value := self._value(name, _DEEPEST)) and value.strip(".") and not value.endswith("/"):
                spellings[make_word(value)] = name
                # A source has no rule, so its spelling is free, and fixes give it from where make runs.
                if value[0] == "/" and (relative := posixpath.relpath(value, self._directory)).startswith(".."):
                    spellings.setdefault(make_word(relative), name)
        choices = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or "(?!)"
        start = re.compile(rf"(?:^|(?<=[^\\] ))({choices})(?=[/: ]|$)")
        return [start.sub(lambda found: f"$({spellings[found[1]]})", line) for line in lines]

    def _value(self, name: str, depth: int) -> str | None:
        if not depth or not (text := self._values.get(name)):
            return None
        value = _REFERENCE.sub(lambda found: self._value(found[1], depth - 1) or "$", text[:1000])
        return None if re.search(r"[$\s\\]", value) else value
