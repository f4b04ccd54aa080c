"""Adds the dependencies that CMake scans for itself: Fortran modules, and headers where no depfile is used.

It writes them to depend.make after the target's `depend` step, and the make that compiles includes that file.
"""

import os
import re

from msgspec.structs import replace

from launcher.errors import UserError
from launcher.plan.base import StoredPlan
from launcher.plan.cmake.makefiles.parse import Makefile, MakeTarget
from launcher.plan.graph import distinct
from launcher.plan.paths import Sources

_MODULE = re.compile(r' -E cmake_copy_f90_mod (?:"([^"]*)"|(\S+)) ')
_STAMP = "mod.stamp"


class Scans:
    def __init__(self, plan: StoredPlan) -> None:
        self._plan = plan
        self._homes: set[str] = set()
        self._modules: dict[str, tuple[str, int]] = {}  # by stamp: the module's file, and the rule that writes it

    def take_in(self, home: str) -> None:
        """Complete the rules of the target whose directory is `home`, once it has been scanned."""
        if home in self._homes:
            return
        self._homes.add(home)
        try:
            entries = Makefile(Sources()).read(os.path.join(self._plan.paths.directory, home, "depend.make")).entries
        except UserError:
            return  # a target that compiles nothing has none
        if not entries:
            return
        rules = {self._plan.declared_rule(at).names[0]: at for at in self._plan.find("makefile", f"{home}/build.make")}
        written: dict[int, list[str]] = {index: [] for index in rules.values()}
        for name, entry in entries.items():
            if (found := _MODULE.search(" ".join(entry.recipe))) and (made := rules.keys() & entry.prerequisites):
                module, index = self._plan.paths.output(found[1] or found[2]), rules[min(made)]
                self._modules[name] = module if module.endswith("mod") else f"{module}.mod", index
                written[index].append(self._modules[name][0])
        for name, index in rules.items():
            self._complete(index, entries.get(name, MakeTarget()).prerequisites, written[index])

    def _complete(self, index: int, needed: list[str], written: list[str]) -> None:
        """Adds a rule's scanned files. A header gives no order, since a clean build is scanned before it exists."""
        for stamp in (name for name in needed if name.endswith(_STAMP)):
            self.take_in(os.path.dirname(stamp))
        used = [self._modules[name] for name in needed if name in self._modules]
        headers = [self._plan.paths.source(name) for name in needed if not name.endswith(_STAMP)]
        rule, makers = self._plan.declared_rule(index), [maker for _, maker in used if maker != index]
        completed = replace(
            rule,
            outputs=(*rule.outputs, *written),
            byproducts=rule.byproducts + len(written),
            inputs=distinct([*rule.inputs, *headers, *(module for module, _ in used)]),
            scanned=bool(needed),
            after=distinct([*rule.after, *makers]),
            triggers=distinct([*rule.triggers, *makers]),
        )
        self._plan.learn(index, completed)
