"""How CMake, Make and Ninja spell a dependency. The guard's messages and `check` both take their fixes from here."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from launcher.log.records import System
from launcher.plan.rule import PlanRule

FIX_FILE_SIGNATURE = "# Written by `inkdry check --fix`."

_PLAIN_CMAKE_WORD = re.compile(r"[\w.+/-]+", re.ASCII)
_LIST_WIDTH = 400  # a longer list of names is spread over several statements


def missing_edge(system: System, directory: str, reader: PlanRule, producer: PlanRule, path: str) -> str | None:
    """One line that orders a reader after a file's producer. None where only `check` can tell what to write.

    `directory` is where the build tool runs, and `path` is absolute.
    """
    if system.startswith("cmake"):
        if reader.target and producer.target and reader.target != producer.target:
            return add_dependencies(reader.target, producer.target)
        return None
    # Meson and automake write the build tool's files, so an edit to those would not last.
    if any(os.path.exists(os.path.join(directory, name)) for name in ("meson-info", "Makefile.am", "config.status")):
        return None
    waiting, awaited = reader.goal or reader.id, producer.goal or producer.id
    awaited = os.path.relpath(path, directory) if path in producer.outputs[1:] else awaited
    # A directory's time changes with each file that is put into it.
    order_only = not producer.outputs or any(output.startswith(f"{path}/") for output in reader.outputs)
    if not all(can_name(system, name) for name in (waiting, awaited, path)):
        return None
    if system == "ninja":
        return ninja_advice([waiting], [awaited], order_only=order_only)
    if path in reader.inputs and path not in producer.outputs:
        return made_by([os.path.relpath(path, directory)], awaited)[0]
    words = [make_word(waiting)], [make_word(awaited)]
    return prerequisites(*words, order_only=order_only, hidden=reader.passes_inputs)[0]


def add_dependencies(target: str, dependency: str) -> str:
    return f"add_dependencies({cmake_word(target)} {cmake_word(dependency)})"


def prerequisites(
    targets: Sequence[str], names: Sequence[str], *, order_only: bool = False, hidden: bool = False
) -> list[str]:
    """Lines of a makefile, from words that are escaped already. `hidden` keeps the names out of `$^`."""
    mark = "| " if order_only else ".EXTRA_PREREQS += " if hidden else ""
    return [f"{left}: {mark}{right}" for left in _target_lists(targets) for right in word_lists(names)]


def made_by(files: Iterable[str], rule: str) -> list[str]:
    """Lines that have make finish a rule before it looks at these files. The empty recipe makes it look again."""
    return [f"{left}: {make_word(rule)} ;" for left in _target_lists(map(make_word, files))]


def _target_lists(words: Iterable[str]) -> Iterator[str]:
    """Only before the colon does `%` make a pattern, and only there does make undo its escape."""
    return (f"{text} " if text.endswith("&") else text for text in word_lists(it.replace("%", r"\%") for it in words))


def ninja_advice(outputs: Iterable[str], names: Iterable[str], *, order_only: bool) -> str:
    statements = " and ".join(f"`build {ninja_word(output)}`" for output in outputs)
    return f"add `{'||' if order_only else '|'} {' '.join(map(ninja_word, names))}` to the inputs of {statements}"


def word_lists(words: Iterable[str]) -> Iterator[str]:
    """The words joined by spaces, in pieces that each fit on a line."""
    piece = ""
    for word in words:
        if piece and len(piece) + len(word) >= _LIST_WIDTH:
            yield piece
            piece = ""
        piece = f"{piece} {word}" if piece else word
    if piece:
        yield piece


def cmake_word(text: str) -> str:
    return text if _PLAIN_CMAKE_WORD.fullmatch(text) else cmake_quoted(text)


def cmake_quoted(text: str) -> str:
    escaped = re.sub(r'[\\"$;]', r"\\\g<0>", text).replace("\n", r"\n").replace("\r", r"\r")
    return f'"{escaped}"'


def make_word(name: str) -> str:
    """No backslash keeps `=` from making the line an assignment."""
    return re.sub(r"[ #:]", r"\\\g<0>", name).replace("$", "$$").replace("=", "$(strip =)")


def can_name(system: System, name: str) -> bool:
    """Whether the build files have a way to write a file's name. Text that broke out of one would be run."""
    forbidden = "\n\r|" + {"make": ";\t", "ninja": ""}.get(system, ";")
    return not any(mark in name for mark in forbidden) and not name.endswith("\\")


def ninja_word(name: str) -> str:
    return re.sub(r"[$ :]", r"$\g<0>", name)
