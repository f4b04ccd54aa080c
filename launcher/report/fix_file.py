"""Writes fixes as a file for the build to include: `inkdry check --fix`.

A build that includes the file no longer has the faults, so an existing file is only ever added to.
"""

import os
import re
import shlex
import shutil
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from msgspec.structs import replace

from launcher.analysis.findings import Finding, FixFileLines
from launcher.analysis.wording import short
from launcher.errors import UserError
from launcher.log.atomic_write import replacing
from launcher.log.records import Log
from launcher.plan.fix_syntax import FIX_FILE_SIGNATURE, cmake_quoted, make_word, ninja_word
from launcher.report.text import counted, printable

_LEFT_OUT = "# not cured here: "  # these lines are written anew each time
_LARGEST = 64 << 20
_NINJA_WORD = re.compile(r"(?:\$.|[^$ ])+")


@dataclass(frozen=True)
class _Format:
    suffix: str
    head: str
    tail: str
    opening: str  # patterns for the lines between which the fixes stand, as a user or a formatter may have left them
    closing: str
    usage: str


# CMake reads its file at each project() call, before any target exists. So the file acts once, and puts its work off
# until the top directory, with all below it and whatever they have put off themselves, has been read.
_FORMATS = {
    "cmake": _Format(
        ".cmake",
        f"{FIX_FILE_SIGNATURE} To try these edges with no edit to the project:\n"
        "#   cmake -DCMAKE_PROJECT_INCLUDE=<the absolute path of this file> <build directory>\n"
        "include_guard(GLOBAL)\n\n"
        "function(inkdry_add_missing_edges)",
        "endfunction()\n\n"
        'cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL cmake_language DEFER CALL inkdry_add_missing_edges)',
        r"function\s*\(\s*inkdry_add_missing_edges\b",
        r"endfunction\b",
        "configure with {option}",
    ),
    "make": _Format(
        ".mk",
        f"{FIX_FILE_SIGNATURE} Include it in each makefile that is named below.\n"
        "inkdry_default_goal := $(.DEFAULT_GOAL)",
        ".DEFAULT_GOAL := $(inkdry_default_goal)",
        r"inkdry_default_goal\s*:=",
        r"\.DEFAULT_GOAL\s*:=",
        "add `include {path}` to each makefile that it names",
    ),
    "ninja": _Format(
        ".ninja",
        f"{FIX_FILE_SIGNATURE} Include it at the end of the manifest.\n"
        "# Ninja cannot add to a build statement, so each of these delays a source of the reader.",
        "# End of the fixes.",
        re.escape(FIX_FILE_SIGNATURE),
        "# End of the fixes",
        "add `include {path}` to the end of the manifest",
    ),
}


def write_fix_file(path: str, findings: Sequence[Finding], log: Log) -> str:
    """Add the fixes that the file lacks, and return a line that says what was done."""
    old = _read(path)
    faults = [finding for finding in findings if finding.severity != "note"]
    language = _language(path, old, faults, log)
    form = _FORMATS[language]
    lines = [line for line in old or f"{form.head}\n{form.tail}".split("\n") if not line.startswith(_LEFT_OUT)]
    directories, added, left = _BuildDirectories(log, language), 0, 0
    for finding in faults:
        is_applicable = finding.language == language and finding.additions
        added += _add(lines, language, finding, directories) if is_applicable else 0
        if not is_applicable or _needs_manual_edit(finding):
            left += 1
            lines += [_LEFT_OUT + printable(line) for line in (finding.message, *finding.code_lines(), finding.words())]
    if lines != old:
        _write(path, os.fsencode("\n".join([*lines, ""])))
    whole = os.path.abspath(path)
    word = make_word(whole) if language == "make" else ninja_word(whole)
    usage = form.usage.format(path=word, option=shlex.quote(f"-DCMAKE_PROJECT_INCLUDE={whole}"))
    edges = counted(added, "edge")
    parts = [f"added {edges} to {path}, and kept what it had" if old else f"wrote {edges} to {path}"]
    parts += [usage] if added else []
    parts += [f"{counted(left, 'finding')} must be mended by hand"] if left else []
    return "; ".join(parts)


def _needs_manual_edit(finding: Finding) -> bool:
    """Whether part of a fix works only in the project's own CMake files."""
    given = {line for addition in finding.additions for line in addition.lines}
    code = (line.strip() for line in finding.fix.split("\n") if not line.startswith(("if(", "endif(")))
    return finding.language == "cmake" and not given.issuperset(code)


def _read(path: str) -> list[str]:
    """The lines of an earlier fix file. Any other file is refused."""
    if not os.path.isfile(path):
        return []
    if os.path.getsize(path) <= _LARGEST:
        text = os.fsdecode(b"\n".join(Path(path).read_bytes().removeprefix(BOM_UTF8).splitlines())).rstrip()
        lines = text.split("\n") if text else []
        if not lines or any(_end(lines, form) for form in _FORMATS.values()):
            return lines
    raise UserError(
        f"{path} is not a fix file in UTF-8, or has lost the lines that inkdry wrote around the fixes: name a new file"
    )


def _write(path: str, content: bytes) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        Path(path).write_bytes(content)  # such as /dev/stdout
        return
    with replacing(path, "fixes") as file:
        if os.path.exists(path):
            shutil.copymode(path, file.name)
            with open(path, "rb") as old:
                content = content.replace(b"\n", b"\r\n") if old.readline().endswith(b"\r\n") else content
        file.write(content)


def _find(lines: Sequence[str], pattern: str, start: int = 0) -> int | None:
    """The number of the first line that begins so, however it is indented."""
    begins = re.compile(rf"\s*{pattern}", re.IGNORECASE).match
    return next((number for number in range(start, len(lines)) if begins(lines[number])), None)


def _end(lines: Sequence[str], form: _Format) -> int | None:
    """Where the fixes end, if the lines are of this format."""
    start = _find(lines, form.opening)
    return None if start is None else _find(lines, form.closing, start + 1)


def _language(path: str, old: Sequence[str], findings: Sequence[Finding], log: Log) -> str:
    """The language of the fix file. If the file is new and the build has several, the file's suffix chooses."""
    wanted: list[str] = [finding.language for finding in findings if finding.language and finding.additions]
    built = [plan.system.partition("-")[0] for plan in log.plans.values()]
    known = [*wanted, *built] or ["cmake"]
    if not old:
        return next((name for name in known if path.endswith(_FORMATS[name].suffix)), known[0])
    language = next(name for name, form in _FORMATS.items() if _end(old, form))
    if language not in known:
        raise UserError(f"{path} has fixes for {language}, and this build needs them for {known[0]}: name a new file")
    return language


class _BuildDirectories:
    """The directories in which the builds of one language run."""

    def __init__(self, log: Log, language: str) -> None:
        uses = sorted((use for use in log.uses if use.plan in log.plans), key=lambda use: use.parent is not None)
        plans = (log.plans[use.plan] for use in uses)
        directories = [plan.directory for plan in plans if plan.system.partition("-")[0] == language]
        self.top = next(iter(directories), "${BUILD}")
        self._expand = log.roots.expand
        self._real = set(map(self._expand, directories))

    def ending(self, directory: str) -> str:
        """The shortest end of a directory's path that tells it from the others, and so holds in any checkout."""
        real = self._expand(directory)
        endings = (real[found.start() :] for found in reversed(list(re.finditer("/", real))))
        others = self._real - {real}
        return next((ending for ending in endings if not any(other.endswith(ending) for other in others)), real)


def _add(lines: list[str], language: str, finding: Finding, directories: _BuildDirectories) -> bool:
    """Put a finding's fix among the lines. False if they have it already."""
    before, form = list(lines), _FORMATS[language]
    for addition in _joined(finding.additions):
        opening, closing = _condition(language, addition, directories)
        if language == "ninja":
            new = [line for line in addition.lines if not _merge_into_statement(lines, line)]
        else:
            present = set(_lines_under(lines, opening[0]) if language == "make" else map(str.strip, lines))
            new = [line for line in addition.lines if line not in present]
        if not new:
            continue
        block = [f"# {printable(f'{_proper_place(finding, addition)}: {finding.message}')}.", *opening]
        block += [*(f"  {line}" if closing else line for line in new), *closing]
        at = _end(lines, form) or 0
        if language == "make" and addition.directory != directories.top:  # first, since the top's fixes depend on it
            at = (_find(lines, form.opening) or 0) + 1
        lines[at:at] = [f"  {line}" for line in block] if language == "cmake" else block
    return lines != before


def _joined(additions: Sequence[FixFileLines]) -> Iterator[FixFileLines]:
    """Merge neighbouring additions that stand under the same condition."""
    for place, same in groupby(additions, key=lambda addition: replace(addition, lines=())):
        yield replace(place, lines=tuple(line for addition in same for line in addition.lines))


def _proper_place(finding: Finding, addition: FixFileLines) -> str:
    """Where the lines belong in the project."""
    if finding.language == "cmake" and finding.reader and finding.reader.location:
        return short(finding.reader.location)
    files = [short(edit.file) for edit in finding.edits] or [""]
    return next((file for file in files if os.path.dirname(file) == short(addition.directory)), files[0])


def _merge_into_statement(lines: list[str], statement: str) -> bool:
    """Add a statement's inputs to the one that has its output, if there is one. Ninja would reject a second."""
    head, _, inputs = statement.partition(": phony ")
    if (at := _find(lines, rf"(?-i:{re.escape(head)})\s*:\s*phony\b")) is None:
        return False
    last = next(number for number in range(at, len(lines)) if not lines[number].endswith(" $"))
    present = set(_NINJA_WORD.findall(" ".join(lines[at : last + 1]).partition("phony")[2]))
    if new := [word for word in _NINJA_WORD.findall(inputs) if word not in present]:
        lines[last] = " ".join([lines[last].rstrip(), *new])
    return True


def _condition(language: str, addition: FixFileLines, directories: _BuildDirectories) -> tuple[list[str], list[str]]:
    """The lines around an addition, which keep it to the builds that it is meant for."""
    is_top = addition.directory == directories.top
    if language == "cmake":
        test = " AND ".join(f"TARGET {cmake_quoted(name)}" for name in addition.targets) or "TRUE"
        nested = f"# These are targets of the build in {printable(short(addition.directory))}: give it this file too."
        return [*([] if is_top else [nested]), f"if({test})"], ["endif()"]
    if language == "ninja":
        return [], []
    if is_top:
        return ["ifndef inkdry_in_subdirectory"], ["endif"]
    ending = printable(directories.ending(addition.directory)).replace("$", "$$")
    ending = f"$(if ,,{ending})" if "," in ending else ending
    return [f"ifneq ($(findstring {ending}//,$(CURDIR)//),)", "  inkdry_in_subdirectory := yes"], ["endif"]


def _lines_under(lines: Sequence[str], condition: str) -> Iterator[str]:
    """The lines of a makefile that stand under one condition."""
    inside = False
    for line in map(str.strip, lines):
        inside = line == condition or (inside and line != "endif")
        if inside:
            yield line
