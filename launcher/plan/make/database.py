"""Parses the database that GNU Make prints with `-p`."""

import re
from functools import lru_cache

from msgspec import Struct, field

from launcher.errors import UserError

_SECTIONS = re.compile(
    r"^# Variables\n(.*?)^# Pattern-specific Variable Values\n(.*?)^# Directories\n"
    r".*?^# Implicit Rules\n(.*?)^# Files\n(.*)^# VPATH Search Paths\n(.*)",
    re.MULTILINE | re.DOTALL,
)
_STATUS = r"(?:#  [A-Z][^\n]*\n){0,12}?#  Implicit rule search has [^\n]*\n(?>(?:#  [A-Z][^\n]*\n)*)"
_FILE = re.compile(rf"^(?!#  )([^\n]++)\n({_STATUS})", re.MULTILINE)
_HEADING = re.compile(r"(.+?)(::?)(?: (.*))?")
_RECIPE = re.compile(
    r"^#  recipe to execute \((?:built-in|from '(.*)', line (\d{1,9}))\):\n((?>(?:(?>(?:[^\n\\]|\\.|\\\n)+)\n)*))",
    re.MULTILINE,
)
_RECIPE_LINE = re.compile(r"(?>(?:[^\n\\]|\\.|\\\n)+)")
_ORIGIN = r"^# (?:makefile|command line|'override' directive)[^\n]*\n"
_VARIABLE = re.compile(_ORIGIN + r"(?:define ([^\n]++)\n((?s:.*?))\nendef$|([^\s:=]++) (:?)= ?([^\n]*))", re.MULTILINE)
_OWN_VARIABLE = re.compile(_ORIGIN + r"([^\n]*?: \S+ [:+]?= [^\n]*)\n", re.MULTILINE)
_ASSIGNMENT = re.compile(r": (\S+) [:+]?= (.*)")
_PATTERN_VARIABLE = re.compile(_ORIGIN + r"# (?:define )?([^\s:=]++)(?: [:+]?= ?([^\n]*))?", re.MULTILINE)
MAX_WORDS = 16  # in the name of one file


class WrittenRecipe(Struct, frozen=True):
    file: str | None  # None for one of make's own
    line: int
    lines: tuple[str, ...]


class File(Struct):
    """A target, a file that rules mention, or a pattern rule."""

    name: str
    double_colon: bool
    prerequisites: list[str]  # with `|` and `.WAIT` where they stand
    recipe: WrittenRecipe | None
    is_target: bool = True
    status: str = ""
    also_makes: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)  # its own, as lines of a makefile

    @property
    def phony(self) -> bool:
        return "#  Phony target" in self.status


class Database(Struct):
    version: tuple[int, int]
    variables: dict[str, str]  # as text to expand
    patterns: list[File]
    files: list[File]
    vpaths: list[str]  # as lines of a makefile
    specific: list[tuple[str, str]]  # the names and values of variables that belong to a target or a pattern


def parse_database(text: str) -> Database:
    start = text.rfind("\n# Make data base, printed on ")
    sections = _SECTIONS.match(text, text.find("\n# Variables\n", start) + 1) if start >= 0 else None
    version = re.search(r"^# GNU Make (\d{1,4})\.(\d{1,4})", text, re.MULTILINE)
    if not sections or not version:
        raise UserError("make printed no database of its rules; only GNU Make 4 is supported")
    variables, of_patterns, patterns, files, vpaths = sections.groups()
    searches = re.findall(r"^vpath .*", vpaths, re.MULTILINE)
    searches += [f"VPATH = {path}" for path in re.findall(r"variable\) search path:\n# (.*)", vpaths)]
    found = _files(files)
    own = (_ASSIGNMENT.search(line) for file in found for line in file.variables)
    specific = [(it[1], it[2]) for it in own if it] + _PATTERN_VARIABLE.findall(of_patterns)
    release = int(version[1]), int(version[2])
    return Database(release, _variables(variables), _patterns(patterns), found, searches, specific)


def _variables(text: str) -> dict[str, str]:
    return {found[1] or found[3]: found[2] if found[1] else found[5] for found in _VARIABLE.finditer(text)}


def _patterns(text: str) -> list[File]:
    found = []
    for block in text.split("\n\n"):
        if not (block := block.lstrip("\n")).startswith("#") and (heading := _HEADING.match(block)):
            found.append(File(heading[1], heading[2] == "::", (heading[3] or "").split(), _recipe(f"{block}\n")))
    return found


def _files(text: str) -> list[File]:
    """Parses the entries of files. Names have no escapes, so one with blanks is known by having its own entry."""
    starts = [(found, heading) for found in _FILE.finditer(text) if (heading := _HEADING.fullmatch(found[1]))]
    spaced = {heading[1] for _, heading in starts if " " in heading[1]}
    files = []
    for position, (found, heading) in enumerate(starts):
        before = text[starts[position - 1][0].end() if position else 0 : found.start()].rpartition("\n\n")[2]
        end = starts[position + 1][0].start() if position + 1 < len(starts) else len(text)
        also = re.search("#  Also makes: (.*)", found[2])
        files.append(
            File(
                name=heading[1],
                double_colon=heading[2] == "::",
                prerequisites=_names(heading[3] or "", spaced),
                recipe=_recipe(text[found.end() : end]),
                is_target="# Not a target:\n" not in before,
                status=found[2],
                also_makes=_names(also[1], spaced) if also else [],
                variables=_OWN_VARIABLE.findall(before),
            )
        )
    return files


def _recipe(text: str) -> WrittenRecipe | None:
    found = _RECIPE.search(text)
    return _parsed_recipe(*found.groups()) if found else None


@lru_cache(maxsize=256)  # make prints a pattern rule's recipe again for each file
def _parsed_recipe(file: str | None, line: str | None, text: str) -> WrittenRecipe:
    return WrittenRecipe(file, int(line or 0), tuple(it[1:].strip() for it in _RECIPE_LINE.findall(text)))


def _names(text: str, spaced: set[str]) -> list[str]:
    words = text.split(" ")
    if not spaced:
        return list(filter(None, words))
    names, position = [], 0
    while position < len(words):
        lengths = range(min(MAX_WORDS, len(words) - position), 1, -1)
        length = next((count for count in lengths if " ".join(words[position : position + count]) in spaced), 1)
        names.append(" ".join(words[position : position + length]))
        position += length
    return list(filter(None, names))
