"""The edges that cure some findings, as a file for CMAKE_PROJECT_INCLUDE.

CMake reads such a file at each project() call, before any target exists. So it acts once, and puts its work off
until the top directory, with all below it and whatever they have put off themselves, has been read.
"""

from collections.abc import Iterator, Sequence

from launcher.analysis.findings import Finding
from launcher.analysis.fixes.dialects import cmake_lines, cmake_quoted
from launcher.analysis.wording import short
from launcher.report.text import printable

_HEAD = """\
# Written by `inkdry check --fix`. To try these edges with no edit to the project:
#   cmake -DCMAKE_PROJECT_INCLUDE=<the absolute path of this file> <build directory>
include_guard(GLOBAL)

function(inkdry_add_missing_edges)"""

_TAIL = """\
endfunction()

cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL cmake_language DEFER CALL inkdry_add_missing_edges)"""


def fix_file(findings: Sequence[Finding]) -> str:
    body = (f"  {line}" for finding in findings if finding.edges for line in _edges(finding))
    left = [finding for finding in findings if finding.severity != "note" and not finding.edges]
    advice = (f"# {printable(line)}" for finding in left for line in (finding.message, f"  {finding.fix}"))
    return "\n".join(
        [_HEAD, *body, _TAIL, *(["", "# No edge between targets cures these:"] if left else []), *advice, ""]
    )


def _edges(finding: Finding) -> Iterator[str]:
    place = f"{finding.reader.location}: " if finding.reader and finding.reader.location else ""
    yield f"# {printable(short(place) + finding.message)}"
    for edge in finding.edges:
        if edge.directory != "${BUILD}":
            yield f"# These are targets of the build in {printable(short(edge.directory))}: give it this file too."
        yield f"if(TARGET {cmake_quoted(edge.target)} AND TARGET {cmake_quoted(edge.dependency)})"
        yield from (f"  {line}" for line in cmake_lines(edge))
        yield "endif()"
