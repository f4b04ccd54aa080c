"""Writes fixes for Makefile.am, where naming the target of one of automake's rules would replace that rule."""

import os
import re
from collections.abc import Sequence
from functools import cache, cached_property

from launcher.analysis.findings import Edit, RuleRef
from launcher.analysis.fixes.dialects.base import MissingEdge
from launcher.analysis.fixes.dialects.make import Make
from launcher.analysis.fixes.fix import Fix, combined
from launcher.analysis.wording import short
from launcher.plan.api import OBJECTS
from launcher.plan.fix_syntax import made_by, make_word, word_lists


class Automake(Make):
    def party(self, node: int) -> RuleRef:
        """Name a rule, with its place in Makefile.am and not in the generated Makefile."""
        name = self.rule_name(node)
        line = self._line_of_rule(name) or self._line(rf"(?:\w+_)?{_canonical(name)}_[A-Z]+\s*\+?=")
        return RuleRef(name, f"{self._source.removeprefix('${SOURCE}/')}:{line or 1}")

    def _dependency_fix(self, lacks: Sequence[MissingEdge]) -> Fix:
        links = self._by_reader([lack for lack in lacks if not lack.named and self._is_link(lack.reader)])
        others = [lack for lack in lacks if lack.named or lack.reader not in links]
        fixes = [self._link_fix(node, own) for node, own in links.items()]
        return combined([*fixes, *([super()._dependency_fix(others)] if others else [])])

    def _link_fix(self, link: int, lacks: Sequence[MissingEdge]) -> Fix:
        names, rules = [], []
        for lack in (lack for lack in lacks if not lack.named):
            names += [self._name(path, lack.producer) for path in self.prerequisites(lack)]
            if lack.producer is not None and not self.prerequisites(lack):
                files, producer = list(map(self.file, lack.paths)), self.rule_name(lack.producer)
                names += map(make_word, files or [producer])
                rules += made_by(files, producer)
        variable = f"EXTRA_{_canonical(self.rule_name(link))}_DEPENDENCIES"
        return self._appended([link], [*self._assignments(variable, sorted(set(names))), *dict.fromkeys(rules)])

    def _assignments(self, variable: str, words: Sequence[str]) -> list[str]:
        """Lines that add words to a variable. Automake rejects `+=` to one that is not set."""
        is_set = self._line(rf"{variable}\s*\+?=")
        return [f"{variable} {'+=' if n or is_set else '='} {part}" for n, part in enumerate(word_lists(words))]

    def _targets(self, readers: Sequence[int], lacks: Sequence[MissingEdge]) -> tuple[list[str], list[str]]:
        """Name automake's own targets through variables, so that it keeps their rules.

        Unlike BUILT_SOURCES, this also serves `make PROGRAM`.
        """
        words, hidden = set(), set()
        can_wait_whole = cache(lambda link: self._can_wait_whole(link, lacks))
        for node in readers:
            name = self.rule_name(node)
            if self._line_of_rule(name):
                words.add(make_word(name))
            elif (link := self._link_of(node)) is not None and can_wait_whole(link):
                words.add(f"$({_canonical(self.rule_name(link))}_OBJECTS)")
            else:
                hidden.add(make_word(name))
        if not hidden:
            return [], sorted(words)
        variable = f"{_canonical(min(hidden))}_targets"
        return self._assignments(variable, sorted(hidden)), [*sorted(words), f"$({variable})"]

    def _name(self, path: str, producer: int | None) -> str:
        """In a separate build directory, make finds a source by its path from the source directory."""
        directory = self._source.removesuffix("Makefile.am")
        if producer is None and path.startswith(directory):
            return f"$(srcdir)/{make_word(path.removeprefix(directory))}"
        if producer is None and path.startswith(top := f"{self._setting('abs_top_srcdir')}/") and top != "/":
            return f"$(top_srcdir)/{make_word(path.removeprefix(top))}"
        return super()._name(path, producer)

    def _appended(self, nodes: Sequence[int], lines: Sequence[str]) -> Fix:
        return Fix("automake", (Edit(self._source, "\n".join(lines)),))

    def _edited(self, makefile: str) -> str:
        return self._source

    def _is_link(self, node: int) -> bool:
        """Whether it is automake's rule for a program or a library."""
        name = self.rule_name(node)
        return _canonical(name) in self._linked and not self._line_of_rule(name)

    def _link_of(self, node: int) -> int | None:
        """The program or library that has an object."""
        outputs = self.order.rules[node].outputs
        if not outputs or not outputs[0].endswith(OBJECTS):
            return None
        return next(filter(self._is_link, self._users[outputs[0]]), None)

    def _can_wait_whole(self, link: int, lacks: Sequence[MissingEdge]) -> bool:
        """Whether all of its objects can wait. A generator may be linked from one of them."""
        order = self.order
        objects = [
            self._makers[path] for path in order.rules[link].inputs if path.endswith(OBJECTS) and path in self._makers
        ]
        producers = {lack.producer for lack in lacks if lack.producer is not None}
        return not any(order.graph.before(node, producer) for node in objects for producer in producers)

    def _line_of_rule(self, target: str) -> int | None:
        return self._line(rf"(?:[^\s#:=][^:=\n]* )?{re.escape(target)}(?: [^:=\n]*)?:(?!=)")

    def _line(self, pattern: str) -> int | None:
        """The number of the first line of Makefile.am that begins so."""
        text = self.text(self._source)
        found = re.search(f"^{pattern}", text, re.MULTILINE)
        return text.count("\n", 0, found.start()) + 1 if found else None

    @cached_property
    def _linked(self) -> set[str]:
        return set(re.findall(r"^([\w@]+)_OBJECTS =", self.text(f"{self.build.plan.directory}/Makefile"), re.MULTILINE))

    @cached_property
    def _source(self) -> str:
        directory = self._setting("abs_srcdir")
        return (
            f"{directory}/Makefile.am"
            if directory
            else "${SOURCE}/" + short(f"{self.build.plan.directory}/Makefile.am")
        )

    def _setting(self, name: str) -> str:
        """A directory that `configure` has written into the Makefile, normalized."""
        found = re.search(rf"^{name} = (.+)", self.text(f"{self.build.plan.directory}/Makefile"), re.MULTILINE)
        return self.order.roots.path(os.path.realpath(found[1])) if found else ""


def _canonical(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_@]", "_", name)
