"""Writes fixes for a hand-written makefile."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from typing import Any

from launcher.analysis.findings import Edit, FixFileLines
from launcher.analysis.fixes.dialects.base import Dialect, MissingEdge, place_of
from launcher.analysis.fixes.dialects.make_variables import DirectoryVariables
from launcher.analysis.fixes.fix import Fix, advise, combined
from launcher.analysis.fixes.tool_command import tool_command, withheld
from launcher.analysis.wording import it, short, some
from launcher.plan.fix_syntax import made_by, make_word, prerequisites

_DEFAULT_NAMES = ("GNUmakefile", "makefile", "Makefile")
_TARGETS = re.compile(r"(?:\\.|\$\([^()]*\)|\$\{[^{}]*\}|[^:#=\\])*", re.DOTALL)
_INCLUDES = re.compile(r"^ *[-s]?include\s", re.MULTILINE)
_TARGET_VARIABLE = re.compile(r"^([^\s:#=][^\n:#=]*):[ \t]*(?:(?:export|override) +)*(\w+) *[:+?!]*=", re.MULTILINE)
_FIRST_LINE = re.compile(r"(?:\\\n|[^\n])*")


class Make(Dialect):
    @cached_property
    def command(self) -> list[str]:
        words = tool_command(self.order, self.build)
        return [self._deduced(name) or word if (name := withheld(word)) else word for word in words]

    def _dependency_fix(self, lacks: Sequence[MissingEdge]) -> Fix:
        separate = [lack for lack in lacks if not lack.named and self._is_double_colon(lack.reader)]
        fixes = [self._double_colon_fix(node, own) for node, own in self._by_reader(separate).items()]
        if lacks := [lack for lack in lacks if lack not in separate]:
            lines = self._lines(lacks)
            nodes = [node for lack in lacks for node in (lack.reader, lack.producer) if node is not None]
            fixes.append(self._appended(nodes, lines))
            if any(".EXTRA_PREREQS" in line for line in lines):
                fixes.append(advise(".EXTRA_PREREQS, of GNU Make 4.3 and later, leaves the recipe's $^ as it is"))
            fixes += self._inheritance_advice(lacks)
        return combined(fixes)

    def _inheritance_advice(self, lacks: Sequence[MissingEdge]) -> list[Fix]:
        """Make passes a target's own variables on to its prerequisites, and so to a new one."""
        settings = self._matches(_TARGET_VARIABLE, self._makefile(lacks[0].reader))
        readers = {make_word(self.rule_name(lack.reader)) for lack in lacks if lack.producer is not None}
        names = [name for targets, name in settings if not readers.isdisjoint(targets.split())]
        words = f"the producer can now inherit the reader's {some(names)}: mark {it(names)} `private` if that matters"
        return [advise(words)] if names else []

    def _output_fix(self, producer: int, paths: Sequence[str]) -> Fix:
        """Give the files a rule. Not `&:`, with which `$@` would be whichever of the files make wants first."""
        maker = self.rule_name(producer)
        fix = self._appended([producer], made_by(map(self.file, paths), maker))
        words = f"make then knows where {some(paths)} comes from, but remakes {it(paths)} only with {maker}"
        return fix + advise(words)

    def grouped_fix(self, copies: Iterable[int]) -> Fix:
        """Have the recipe of several targets run once."""
        nodes = sorted(set(copies))
        location, (targets, rest) = self.order.rules[nodes[0]].location, self._heading(nodes[0])
        edit = Edit(self._edited(place_of(location or "")[0]), f"{targets.rstrip()} &{rest}", targets + rest)
        is_plain = rest.startswith(":") and ":" not in rest[1:].partition(";")[0]
        if not is_plain or edit.replaces not in self.text(edit.file):
            return advise(f"write `&:` in place of `:` in the rule for {some(map(self.rule_name, nodes))}")
        return Fix("make", (edit,), advice=("`&:` needs GNU Make 4.3 or later",))

    def _lines(self, lacks: Sequence[MissingEdge]) -> list[str]:
        wanted: dict[tuple[int, str], dict[str, None]] = defaultdict(dict)
        makers: dict[str, dict[str, None]] = defaultdict(dict)
        for lack in lacks:
            rule, files = self.order.rules[lack.reader], self.prerequisites(lack)
            names = [self._name(path, lack.producer) for path in files]
            if lack.producer is not None and (lack.named or not files):
                # Once its files have a rule, make looks at them anew after that rule.
                maker, names = self.rule_name(lack.producer), list(map(self.file, lack.paths))
                makers[maker].update(dict.fromkeys(names))
                if lack.named:
                    names = list(map(self.file, self._read_but_order_only(lack)))
                else:
                    wanted[lack.reader, "order"][make_word(maker)] = None
                names = list(map(make_word, names))
            if rule.passes_inputs:
                manner = "order" if lack.learned and files == list(lack.paths) else "hidden"
            else:
                manner = "plain"
            wanted[lack.reader, manner].update(dict.fromkeys(names))
        readers: dict[tuple[str, tuple[str, ...]], list[int]] = defaultdict(list)
        for (reader, manner), own in wanted.items():
            readers[manner, tuple(sorted(own))].append(reader)
        lines, by_reader = [], self._by_reader(lacks)
        for (manner, words), nodes in readers.items():
            definitions, targets = self._targets(nodes, [lack for node in nodes for lack in by_reader[node]])
            lines += definitions
            lines += prerequisites(targets, words, order_only=manner == "order", hidden=manner == "hidden")
        return list(dict.fromkeys([*lines, *(line for maker, own in makers.items() for line in made_by(own, maker))]))

    def _read_but_order_only(self, lack: MissingEdge) -> list[str]:
        """The prerequisites that a rule reads, and is not run again for."""
        rule, action = self.order.rules[lack.reader], self.order.actions.get(lack.reader)
        read = {one.path for one in action.inputs} if action and self.stamp(lack.reader) else set()
        return [path for path in lack.paths if path in read and path not in rule.inputs]

    def _name(self, path: str, producer: int | None) -> str:
        return make_word(self.spelling(path, producer))

    def _targets(self, readers: Sequence[int], lacks: Sequence[MissingEdge]) -> tuple[list[str], list[str]]:
        """Lines that have to come first, and the words that name these rules."""
        return [], sorted({make_word(self.rule_name(node)) for node in readers})

    def _appended(self, nodes: Sequence[int], lines: Sequence[str]) -> Fix:
        """Add lines about these rules to the makefile. A fix file may be read before any variable is set."""
        makefile = self._makefile(nodes[0])
        headings = {"".join(self._heading(node)) for node in nodes}
        edit = Edit(self._edited(makefile), "\n".join(self._variables_of(makefile).respell(lines, sorted(headings))))
        return Fix("make", (edit,), (FixFileLines(self.build.plan.directory, tuple(lines)),))

    def _deduced(self, variable: str) -> str | None:
        """`O=out`, if a rule that is written `$(O)/gen.h` makes `out/gen.h`."""
        written = re.compile(rf"\$[({{]{re.escape(variable)}[)}}](/[^\s$%]+)\s*")
        for node in self.build.nodes:
            found, name = written.fullmatch(self._heading(node)[0]), self.order.rules[node].goal
            if found and name and name.endswith(found[1]):
                return f"{variable}={self.order.roots.normalize(name.removesuffix(found[1]))}"
        return None

    @cached_property
    def _matches(self) -> Callable[[re.Pattern[str], str], list[Any]]:
        return cache(lambda pattern, makefile: pattern.findall(self.text(makefile)))

    @cached_property
    def _variables_of(self) -> Callable[[str], DirectoryVariables]:
        return cache(self._read_variables)

    def _read_variables(self, makefile: str) -> DirectoryVariables:
        expand = self.order.roots.expand
        given = dict(expand(word).split("=", 1) for word in self.arguments.variables)
        files = {makefile, *(place_of(rule.location)[0] for rule in self.build.plan.rules if rule.location)}
        return DirectoryVariables(expand(self.build.plan.directory), map(self.text, sorted(files)), given)

    def _makefile(self, node: int) -> str:
        """The makefile that make was started on.

        One that it includes may serve other directories too, and a rule at its end may become the default goal.
        """
        roots, directory, location = self.order.roots, self.build.plan.directory, self.order.rules[node].location
        if named := [name for name in self.arguments.values("f") if name != "-"]:
            return roots.path(os.path.realpath(os.path.join(roots.expand(directory), roots.expand(named[-1]))))
        own = place_of(location)[0] if location else None
        usual = next(filter(self.text, (f"{directory}/{name}" for name in _DEFAULT_NAMES)), None)
        if not usual or not own:
            return usual or own or f"{directory}/Makefile"
        # A build directory's own makefile is often a generated stub, which includes the real one.
        is_stub = usual.startswith("${BUILD}/") and own.startswith("${SOURCE}/") and self._edited(usual) == usual
        if is_stub and posixpath.basename(own) in _DEFAULT_NAMES:
            return own
        return usual if self._matches(_INCLUDES, usual) else own

    def _edited(self, makefile: str) -> str:
        """The template, where `configure` writes the makefile."""
        templates = (f"{makefile}.in", f"${{SOURCE}}/{short(makefile)}.in")
        return next(filter(self.text, templates), makefile)

    def _heading(self, node: int) -> tuple[str, str]:
        """The first line of a rule as it is written, cut before its colon."""
        if not (location := self.order.rules[node].location):
            return "", ""
        line = self.statement_at(*place_of(location), _FIRST_LINE)
        end = targets.end() if (targets := _TARGETS.match(line)) else 0
        return line[:end], line[end:]

    def _is_double_colon(self, node: int) -> bool:
        return self._heading(node)[1].startswith("::")

    def _double_colon_fix(self, node: int, lacks: Sequence[MissingEdge]) -> Fix:
        """A further `::` line would be a rule of its own, so the rule's first line is replaced."""
        rule, (targets, rest), names = self.order.rules[node], self._heading(node), set[str]()
        for lack in (lack for lack in lacks if not lack.named):
            own = [self.spelling(path, lack.producer) for path in self.prerequisites(lack)]
            names.update(own or ([] if lack.producer is None else [self.rule_name(lack.producer)]))
        file, words = self._edited(place_of(rule.location or "")[0]), " ".join(map(make_word, sorted(names)))
        # With no prerequisite such a rule always runs, and with several targets it would delay them all.
        is_simple = targets.strip() == make_word(self.rule_name(node)) and re.fullmatch(r"::[^;#|]*\w[^;#|]*", rest)
        if is_simple and not rule.passes_inputs and targets + rest in self.text(file):
            return Fix("make", (Edit(file, f"{targets}{rest.rstrip()} {words}", targets + rest),))
        return advise(f"add {some(sorted(names))} to the `::` rule of {self.rule_name(node)}, which needs {it(names)}")
