"""Writes fixes as a file for the build to include: `inkdry check --fix`.

A build that includes the file no longer has the faults, so an existing file is only ever added to.
"""

import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from launcher.analysis.findings import Addition, Finding
from launcher.analysis.wording import short
from launcher.errors import UserError
from launcher.log.atomic_write import replacing
from launcher.log.records import Log
from launcher.races.fix_syntax import cmake_quoted
from launcher.report.text import counted, printable

_SIGNATURE = "# Written by `inkdry check --fix`."
_LEFT_OUT = "# not cured here: "  # these lines are written anew each time
_LARGEST = 64 << 20


@dataclass(frozen=True)
class _Format:
    suffix: str
    head: str
    tail: str  # fixes go before its first line
    usage: str


# CMake reads its file at each project() call, before any target exists. So the file acts once, and puts its work off
# until the top directory, with all below it and whatever they have put off themselves, has been read.
_FORMATS = {
    "cmake": _Format(
        ".cmake",
        f"{_SIGNATURE} To try these edges with no edit to the project:\n"
        "#   cmake -DCMAKE_PROJECT_INCLUDE=<the absolute path of this file> <build directory>\n"
        "include_guard(GLOBAL)\n\n"
        "function(inkdry_add_missing_edges)",
        "endfunction()\n\n"
        'cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL cmake_language DEFER CALL inkdry_add_missing_edges)',
        "configure with {option}",
    ),
    "make": _Format(
        ".mk",
        f"{_SIGNATURE} Include it in each makefile that is named below.\ninkdry_default_goal := $(.DEFAULT_GOAL)",
        ".DEFAULT_GOAL := $(inkdry_default_goal)",
        "add `include {path}` to each makefile that it names",
    ),
    "ninja": _Format(
        ".ninja",
        f"{_SIGNATURE} Include it at the end of the manifest.\n"
        "# Ninja cannot add to a build statement, so each of these delays a source of the reader.",
        "# End of the fixes.",
        "add `include {path}` to the end of the manifest",
    ),
}


def write_fix_file(path: str, findings: Sequence[Finding], log: Log) -> str:
    """Add the fixes that the file lacks, and return a line that says what was done."""
    old = _read(path)
    language = _language(path, old, findings, log)
    form = _FORMATS[language]
    lines = [line for line in old or f"{form.head}\n{form.tail}".split("\n") if not line.startswith(_LEFT_OUT)]
    served = [finding for finding in findings if finding.language == language and finding.additions]
    top = _top_directory(log, language)
    added = sum(_add(lines, language, finding, top) for finding in served if finding.severity != "note")
    left = [finding for finding in findings if finding.severity != "note" and finding not in served]
    for finding in left:
        lines += [_LEFT_OUT + printable(line) for line in (finding.message, *finding.code_lines(), finding.words())]
    content = os.fsencode("\n".join([*lines, ""]))
    if os.path.exists(path) and not os.path.isfile(path):
        Path(path).write_bytes(content)  # such as /dev/stdout
    else:
        with replacing(path, "fixes") as file:
            file.write(content)
    whole = os.path.abspath(path)
    usage = form.usage.format(path=whole, option=shlex.quote(f"-DCMAKE_PROJECT_INCLUDE={whole}"))
    edges = counted(added, "edge")
    parts = [f"added {edges} to {path}, and kept what it had" if old else f"wrote {edges} to {path}"]
    parts += [usage] if added else []
    parts += [f"{counted(len(left), 'finding')} must be mended by hand"] if left else []
    return "; ".join(parts)


def _read(path: str) -> list[str]:
    """The lines of an earlier fix file. Any other file is refused."""
    if not os.path.isfile(path):
        return []
    if os.path.getsize(path) <= _LARGEST:
        text = Path(path).read_text("utf-8-sig", "surrogateescape").rstrip()
        lines = text.split("\n") if text else []
        if not lines or (_SIGNATURE in text and any(_end(lines, form) for form in _FORMATS.values())):
            return lines
    raise UserError(f"{path} would be overwritten, and is not a fix file in UTF-8 as inkdry writes it: name a new file")


def _end(lines: Sequence[str], form: _Format) -> int | None:
    """Where the fixes end, if the lines are of this format."""
    closing = form.tail.partition("\n")[0]
    return next((number for number, line in enumerate(lines) if line.strip() == closing), None)


def _language(path: str, old: Sequence[str], findings: Sequence[Finding], log: Log) -> str:
    """That of the file as it is. For a new one, a build with several languages lets the file's suffix choose."""
    wanted: list[str] = [finding.language for finding in findings if finding.language and finding.additions]
    built = [plan.system.partition("-")[0] for plan in log.plans.values()]
    known = [*wanted, *built] or ["cmake"]
    if not old:
        return next((name for name in known if path.endswith(_FORMATS[name].suffix)), known[0])
    language = next(name for name, form in _FORMATS.items() if _end(old, form))
    if language not in known:
        raise UserError(f"{path} has fixes for {language}, and this build needs them for {known[0]}: name a new file")
    return language


def _top_directory(log: Log, language: str) -> str:
    """Where the outermost build of this language runs."""
    uses = sorted((use for use in log.uses if use.plan in log.plans), key=lambda use: use.parent is not None)
    plans = (log.plans[use.plan] for use in uses)
    return next((plan.directory for plan in plans if plan.system.partition("-")[0] == language), "${BUILD}")


def _add(lines: list[str], language: str, finding: Finding, top: str) -> bool:
    """Put a finding's fix among the lines. False if they have it already."""
    before = len(lines)
    for addition in finding.additions:
        opening, closing = _condition(language, addition, top)
        present = set(_lines_under(lines, opening[0]) if language == "make" else map(str.strip, lines))
        if new := [line for line in addition.lines if line not in present]:
            place = short(finding.edits[0].file) if finding.edits else ""
            place = short(finding.reader.location or place) if finding.reader and language == "cmake" else place
            block = [f"# {printable(f'{place}: {finding.message}')}", *opening]
            block += [*(f"  {line}" if closing else line for line in new), *closing]
            at = _end(lines, _FORMATS[language]) or 0
            if language == "make" and addition.directory != top:  # the top directory's fixes ask what these have set
                at = next((number + 1 for number, line in enumerate(lines) if "$(.DEFAULT_GOAL)" in line), at)
            lines[at:at] = [f"  {line}" for line in block] if language == "cmake" else block
    return len(lines) > before


def _condition(language: str, addition: Addition, top: str) -> tuple[list[str], list[str]]:
    """The lines around an addition, which keep it to the builds that it is meant for."""
    if language == "cmake":
        test = " AND ".join(f"TARGET {cmake_quoted(name)}" for name in addition.targets) or "TRUE"
        nested = f"# These are targets of the build in {printable(short(addition.directory))}: give it this file too."
        return [*([nested] if addition.directory != top else []), f"if({test})"], ["endif()"]
    if language == "ninja":
        return [], []
    if addition.directory == top:
        return ["ifndef inkdry_in_subdirectory"], ["endif"]
    ending = short(addition.directory).lstrip("/").replace("$", "$$").replace("#", r"\#")
    return [f"ifneq ($(findstring /{ending}//,$(CURDIR)//),)", "  inkdry_in_subdirectory := yes"], ["endif"]


def _lines_under(lines: Sequence[str], condition: str) -> Iterator[str]:
    """The lines of a makefile that stand under one condition."""
    inside = False
    for line in map(str.strip, lines):
        inside = line == condition or (inside and line != "endif")
        if inside:
            yield line


def fix_file(findings: Sequence[Finding]) -> str:
    """The text of a new file for CMake."""
    lines = f"{_FORMATS['cmake'].head}\n{_FORMATS['cmake'].tail}".split("\n")
    for finding in findings:
        _add(lines, "cmake", finding, "${BUILD}")
    return "\n".join([*lines, ""])
