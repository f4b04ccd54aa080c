"""Reads from CMake's File API where each target was made, and where it was given its dependencies."""

import os

import msgspec
from msgspec import Struct

from launcher.plan.paths import Sources, optional_content

Place = tuple[str, int]  # a file and a line


class TargetPlaces(Struct):
    """Where a target is written. Each list has a command's place, and then those of its callers."""

    made: list[Place]
    dependencies: dict[str, list[Place]]  # by name: only those from add_dependencies


class _Frame(Struct):
    file: int
    line: int | None = None
    command: int | None = None
    parent: int | None = None


class _Backtraces(Struct):
    commands: list[str]
    files: list[str]
    nodes: list[_Frame]

    def command(self, index: int) -> str | None:
        number = self.nodes[index].command
        return None if number is None else self.commands[number]

    def places(self, index: int | None, source: str) -> list[Place]:
        """Returns the place of a command and of the function calls that led to it, up to the top of a file."""
        found: list[Place] = []
        while index is not None and len(found) < len(self.nodes):
            frame = self.nodes[index]
            if not frame.line or self.command(index) in (None, "include", "find_package"):
                break
            found.append((os.path.join(source, self.files[frame.file]), frame.line))
            index = frame.parent
        return found


class _Dependency(Struct):
    id: str
    backtrace: int | None = None


class _Reply(Struct, rename="camel"):
    name: str
    backtrace: int
    backtrace_graph: _Backtraces
    dependencies: list[_Dependency] = []


def read_replies(build: str, source: str, sources: Sources) -> dict[str, TargetPlaces]:
    """Returns each target's places. CMake replies only if a client asked before the directory was generated."""
    directory = os.path.join(build, ".cmake/api/v1/reply")
    found = {}
    # The name of a reply holds a digest of its content.
    for name in sources.listing(directory, "target-"):
        text = optional_content(os.path.join(directory, name)).decode(errors="replace")
        try:
            reply = msgspec.json.decode(text, type=_Reply)
            traces = reply.backtrace_graph
            added = {
                other.id.partition("::@")[0]: traces.places(other.backtrace, source)
                for other in reply.dependencies
                if other.backtrace is not None and traces.command(other.backtrace) == "add_dependencies"
            }
            found[reply.name] = TargetPlaces(traces.places(reply.backtrace, source), added)
        except (msgspec.MsgspecError, IndexError):
            continue
    return found
