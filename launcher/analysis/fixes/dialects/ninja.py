"""Writes fixes for a hand-written Ninja manifest. Ninja cannot add to a build statement, so a fix replaces it."""

import os
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from functools import cached_property
from itertools import islice

from launcher.analysis.findings import Edit, FixFileLines
from launcher.analysis.fixes.dialects.base import Dialect, MissingEdge
from launcher.analysis.fixes.fix import Fix, advise
from launcher.analysis.wording import some
from launcher.errors import UserError
from launcher.plan.fix_syntax import FIX_FILE_SIGNATURE, ninja_advice, ninja_word, word_lists
from launcher.plan.ninja.parse import Manifest
from launcher.plan.paths import Sources

_STATEMENT = re.compile(r"(?:\$.|[^$\n])*", re.DOTALL)
_MOST_NAMED = 20  # in advice


class Ninja(Dialect):
    def _dependency_fix(self, lacks: Sequence[MissingEdge]) -> Fix:
        readers = self._by_reader(lacks)
        if not all(self._statement(node) for node in readers):
            inputs, order_only = self._names(lacks)
            outputs = [self.rule_name(node) for node in islice(readers, _MOST_NAMED)]
            return advise(ninja_advice(outputs, (inputs + order_only)[:_MOST_NAMED], order_only=not inputs))
        edits = []
        for node, own in readers.items():
            inputs, order_only = self._names(own)
            file, old = self._statement(node) or ("", "")
            edits.append(Edit(file, _with_inputs(_with_inputs(old, "|", inputs), "||", order_only), old))
        lines = [self._delayed_source(lack, readers) for lack in lacks]
        addition = FixFileLines(self.build.plan.directory, tuple(dict.fromkeys(filter(None, lines))))
        fix = Fix("ninja", tuple(edits), (addition,) if all(lines) else ())
        if self._manifest_name in self._places:
            return fix + advise(f"{self._manifest_name} is generated, so make the same change in what writes it")
        return fix

    def _output_fix(self, producer: int, paths: Sequence[str]) -> Fix:
        if not (found := self._statement(producer)):
            return advise(
                f"add {some(map(self.file, paths))} to the outputs of the rule for {self.rule_name(producer)}"
            )
        file, old = found
        end = _masked(old).index(":")
        new = f"{_with_inputs(old[:end], '|', list(map(self.file, paths)))}{old[end:]}"
        return Fix("ninja", (Edit(file, new, old),))

    def _names(self, lacks: Iterable[MissingEdge]) -> tuple[list[str], list[str]]:
        """The implicit inputs to add, and the order-only ones."""
        inputs, order_only = set(), set()
        for lack in lacks:
            inputs.update(names := [self.spelling(path, lack.producer) for path in self.prerequisites(lack)])
            if lack.producer is not None and not names:
                order_only.add(self.rule_name(lack.producer))
        return sorted(inputs), sorted(order_only - inputs)

    def _delayed_source(self, lack: MissingEdge, readers: Container[int]) -> str | None:
        """A statement that stands by itself: it makes a source of the reader a phony output, which waits."""
        inputs, order_only = self._names([lack])
        for name in self._inputs.get(self.rule_name(lack.reader), ()):
            is_source = name not in self._places or FIX_FILE_SIGNATURE in self.text(self._places[name][0])
            if is_source and self.delays_only(self._readers_of[name], readers, lack.producer):
                return f"build {ninja_word(name)}: phony {' '.join(map(ninja_word, inputs + order_only))}"
        return None

    def _statement(self, node: int) -> tuple[str, str] | None:
        """The file that has a rule's build statement, and its text."""
        if not (place := self._places.get(self.rule_name(node))):
            return None
        text = self.statement_at(*place, _STATEMENT)
        return (place[0], text.rstrip()) if text.startswith("build") else None

    @cached_property
    def _places(self) -> dict[str, tuple[str, int]]:
        roots, directory = self.order.roots, self.order.roots.expand(self.build.plan.directory)
        return {
            name: (roots.path(os.path.normpath(os.path.join(directory, edge.file))), edge.line)
            for edge in (self._manifest.edges if self._manifest else ())
            for name in edge.outputs + edge.implicit_outputs
        }

    @cached_property
    def _inputs(self) -> dict[str, list[str]]:
        edges = self._manifest.edges if self._manifest else ()
        return {name: edge.inputs + edge.implicit_inputs for edge in edges for name in edge.outputs}

    @cached_property
    def _readers_of(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for node in self.build.nodes:
            for name in self._inputs.get(self.rule_name(node), ()):
                found[name].append(node)
        return found

    @property
    def _manifest_name(self) -> str:
        return self.order.roots.expand(["build.ninja", *self.arguments.values("f")][-1])

    @cached_property
    def _manifest(self) -> Manifest | None:
        try:
            return Manifest(self.order.roots.expand(self.build.plan.directory), self._manifest_name, Sources())
        except UserError:
            return None


def _masked(text: str) -> str:
    """The text with no escapes, at the same length."""
    return re.sub(r"\$.", "__", text, flags=re.DOTALL)


def _with_inputs(statement: str, mark: str, names: Sequence[str]) -> str:
    """Add names to the part of a statement that `|` or `||` begins."""
    if not names:
        return statement
    masked = _masked(statement)
    parts = {found[0]: found.start() for found in re.finditer(r"\|[|@]?", masked) if found.start() > masked.find(":")}
    end = min((start for other, start in parts.items() if other not in ("|", mark)), default=len(statement))
    words = " $\n    ".join(word_lists(map(ninja_word, names)))
    before, after = statement[:end], statement[end:]
    added = words if mark in parts else f"{mark} {words}"
    return (before if before.endswith(" ") else f"{before} ") + (f"{added} {after}" if after else added)
