"""Writes fixes for meson.build. Meson cannot add to a target, so a fix replaces the call that defines it."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import msgspec
from msgspec import Struct

from launcher.analysis.findings import Edit, RuleRef
from launcher.analysis.fixes.dialects.base import Dialect, MissingEdge
from launcher.analysis.fixes.fix import Fix, advise, combined
from launcher.analysis.wording import some

_OBJECTS = re.compile(r"(.*?([^/]+))\.p/")
_FUNCTIONS = r"custom_target|executable|(?:shared_|static_)?library|shared_module|both_libraries|build_target"
_TOKEN = re.compile(r"'''.*?'''|'(?:[^'\\\n]|\\.)*'|#[^\n]*|[^\s]", re.DOTALL)
_ASSIGNMENT = re.compile(r"^[ \t]*(\w+)\s*\+?=(?!=)", re.MULTILINE)
_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".m", ".mm", ".s", ".S", ".f", ".f90", ".cu", ".o", ".a", ".so")


class _Target(Struct):
    """An entry of meson-info/intro-targets.json, which has them in the order of their definition."""

    name: str
    type: str
    defined_in: str
    filename: list[str]
    subproject: str | None = None


class _Call(NamedTuple):
    """The statement that defines a target."""

    file: str
    line: int
    text: str
    variable: str | None
    arguments: list[tuple[int, int]]  # where each begins and ends in the text


class Meson(Dialect):
    def party(self, node: int) -> RuleRef:
        """Name a rule's target, with its place in meson.build. Meson keeps a target's objects in NAME.p."""
        name, call = self.rule_name(node), self._call(node)
        location = f"{call.file.removeprefix('${SOURCE}/')}:{call.line}" if call else None
        return RuleRef(found[2] if (found := _OBJECTS.match(name)) else name, location)

    def _dependency_fix(self, lacks: Sequence[MissingEdge]) -> Fix:
        coded = self._coded | {lack: own for lack in lacks if lack not in self._coded and (own := self._values(lack))}
        producers = {self._number(lack.producer) for lack in coded if lack.producer is not None}
        edits, pending = [], list({self._number(one.reader): one.reader for one in lacks if one in coded}.values())
        for node in pending:  # the readers, and then the targets that their new calls need a variable for
            number, values = self._number(node), defaultdict[str, set[str]](set)
            for lack in (lack for lack in coded if self._number(lack.reader) == number):
                values[self._keyword(lack)].update(coded[lack])
                made = None if lack.producer is None or lack.producer in pending else self._call(lack.producer)
                if lack.producer is not None and made and not made.variable:
                    pending.append(lack.producer)
            if number is not None and (call := self._call(node)):
                name = f"{_new_variable(self._targets[number])} = " if number in producers and not call.variable else ""
                edits.append((number, Edit(call.file, name + _with_values(call, values), call.text)))
        code = Fix("meson", tuple(edit for _, edit in sorted(dict(edits).items()))) if edits else Fix()
        return combined([code, *(self._advice(lack) for lack in lacks if lack not in coded)])

    @cached_property
    def _coded(self) -> dict[MissingEdge, list[str]]:
        """The lacks of all the races that code can supply, with their values."""
        return {lack: own for same in self.lacks.values() for lack in same if (own := self._values(lack))}

    def _output_fix(self, producer: int, paths: Sequence[str]) -> Fix:
        return advise(
            f"in meson.build, add {some(paths)} to `output:` of the target that makes {self.rule_name(producer)}"
        )

    def _advice(self, lack: MissingEdge) -> Fix:
        keyword, reader = self._keyword(lack), self.party(lack.reader).name
        if lack.producer is None:
            if not keyword:
                return advise(f"have the compiler's depfile name {some(lack.paths)}: Meson has no other way")
            return advise(f"in meson.build, add {some(lack.paths)} to `{keyword}:` of {reader}")
        place, producer = f"`{keyword}:`" if keyword else "the sources", self.party(lack.producer).name
        first = ", and define it first" if (self._number(lack.producer) or 0) > (self._number(lack.reader) or 0) else ""
        return advise(f"in meson.build, add the target that makes {producer} to {place} of {reader}{first}")

    def _keyword(self, lack: MissingEdge) -> str:
        """The argument that takes what a rule lacks. It is empty for the sources."""
        number, action = self._number(lack.reader), self.order.actions.get(lack.reader)
        if number is not None and self._targets[number].type != "custom":
            return "" if _OBJECTS.match(self.rule_name(lack.reader)) else "link_depends"
        if number is None and action and action.kind in ("compile", "link"):
            return "" if action.kind == "compile" else "link_depends"
        return "depend_files" if lack.producer is None else "depends"

    def _values(self, lack: MissingEdge) -> list[str]:
        """Meson's expressions for what a rule lacks. There are none where only a person can add it."""
        call, keyword = self._call(lack.reader), self._keyword(lack)
        if not call:
            return []
        if lack.producer is None:
            if not keyword:
                return []
            expand = self.order.roots.expand
            names = (os.path.relpath(expand(path), os.path.dirname(expand(call.file))) for path in lack.paths)
            return [f"files({_quoted(name)})" for name in names]
        number, made = self._number(lack.producer), self._call(lack.producer)
        if number is None or not made or number >= (self._number(lack.reader) or 0):
            return []
        target, variable = self._targets[number], made.variable or _new_variable(self._targets[number])
        if not self._is_in_scope(made, target, self._targets[self._number(lack.reader) or 0]):
            return []
        if keyword:
            return [variable]
        # Among the sources, Meson would compile or link any output that it knows how to.
        harmless = [index for index, name in enumerate(target.filename) if not name.endswith(_COMPILED)]
        if target.type != "custom" or not harmless:
            return []
        return [variable] if len(harmless) == len(target.filename) else [f"{variable}[{index}]" for index in harmless]

    def _is_in_scope(self, call: _Call, target: _Target, user: _Target) -> bool:
        """Whether a target's variable still means that target where another is defined."""
        if target.subproject != user.subproject:
            return False
        return self._assignments[target.subproject, call.variable or _new_variable(target)] == bool(call.variable)

    @cached_property
    def _assignments(self) -> Counter[tuple[str | None, str]]:
        """How often each variable of each subproject is set."""
        files = {(one.subproject, self._file_of(one)) for one in self._targets}
        return Counter((project, name) for project, file in files for name in _ASSIGNMENT.findall(self.text(file)))

    def _file_of(self, target: _Target) -> str:
        return self.order.roots.path(os.path.realpath(target.defined_in))

    def _number(self, node: int) -> int | None:
        name = self.rule_name(node)
        return self._numbers.get(found[1] if (found := _OBJECTS.match(name)) else name)

    def _call(self, node: int) -> _Call | None:
        return None if (number := self._number(node)) is None else self._calls(number)

    @cached_property
    def _calls(self) -> Callable[[int], _Call | None]:
        return cache(self._find_call)

    def _find_call(self, number: int) -> _Call | None:
        """None if the target's name is computed, or if its call is part of another statement."""
        target = self._targets[number]
        file = self._file_of(target)
        text, name = self.text(file), re.escape(_quoted(target.name))
        pattern = rf"^[ \t]*((?:(\w+)\s*=\s*)?(?:{_FUNCTIONS})\s*\()\s*{name}\s*[,)]"
        if len(found := list(re.finditer(pattern, text, re.MULTILINE))) != 1:
            return None
        start = found[0].start(1)
        arguments, end = _arguments(text[start:], len(found[0][1]))
        return (
            _Call(file, text.count("\n", 0, start) + 1, text[start : start + end], found[0][2], arguments)
            if end
            else None
        )

    @cached_property
    def _targets(self) -> list[_Target]:
        text = self.text(f"{self.build.plan.directory}/meson-info/intro-targets.json")
        try:
            return msgspec.json.decode(text.encode(errors="replace"), type=list[_Target])
        except msgspec.MsgspecError:
            return []

    @cached_property
    def _numbers(self) -> dict[str, int]:
        path = self.order.roots.path
        return {self.file(path(name)): number for number, one in enumerate(self._targets) for name in one.filename}


def _arguments(text: str, start: int) -> tuple[list[tuple[int, int]], int]:
    """The spans of a call's arguments, and its end. That is 0 if it has none."""
    spans: list[tuple[int, int]] = []
    depth, is_new = 0, True
    for token in _TOKEN.finditer(text, start):
        if token[0] == ")" and not depth:
            return spans, token.end()
        if token[0] == "," and not depth:
            is_new = True
        elif not token[0].startswith("#"):
            depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
            spans.append(token.span() if is_new else (spans.pop()[0], token.end()))
            is_new = False
    return spans, 0


def _with_values(call: _Call, values: dict[str, set[str]]) -> str:
    """The call with more sources, and with more in its keyword arguments."""
    changes = []  # start, end and new text
    for keyword, own in sorted(values.items()):
        if not own:
            continue
        listed = ", ".join(sorted(own))
        found = (re.compile(rf"{keyword}\s*:\s*").match(call.text, *span) for span in call.arguments)
        if not keyword:
            changes.append((call.arguments[0][1], call.arguments[0][1], f", {listed}"))
        elif given := next(filter(None, found), None):
            start, end = given.end(), given.endpos
            changes.append((start, end, f"[{call.text[start:end]}, {listed}]"))
        else:
            end = call.arguments[-1][1]
            changes.append((end, end, f", {keyword}: {listed if len(own) == 1 else f'[{listed}]'}"))
    text = call.text
    for start, end, new in sorted(changes, reverse=True):
        text = text[:start] + new + text[end:]
    return text


def _new_variable(target: _Target) -> str:
    return re.sub(r"^(?=\d)|\W", "_", target.name, flags=re.ASCII) + "_target"


def _quoted(text: str) -> str:
    return "'" + re.sub(r"[\\']", r"\\\g<0>", text).replace("\n", r"\n") + "'"
