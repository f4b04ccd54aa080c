"""Writes fixes for CMakeLists.txt. An edge between targets only orders, so a fix adds one between files too."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from launcher.analysis.findings import Edit, FixFileLines, RuleRef, TargetEdge
from launcher.analysis.fixes.dialects.base import Dialect, MissingEdge, place_of
from launcher.analysis.fixes.dialects.cmake_blocks import early_return, is_conditional
from launcher.analysis.fixes.fix import Fix, advise, combined
from launcher.analysis.wording import short, some
from launcher.log.records import Rule, Target
from launcher.plan.cmake.build_dir import is_in_target_directory, source_directory
from launcher.plan.fix_syntax import add_dependencies, cmake_quoted, cmake_word, word_lists

# A call with no bracket argument, and no parenthesis outside quotes and comments.
_CUSTOM_TARGET = re.compile(
    r"""[ \t]*add_custom_target[ \t]*\((?:\\.|"(?:\\.|[^"\\])*+"|#[^\n]*+|[^"#()[\\])*+\)""", re.DOTALL | re.IGNORECASE
)


class CMake(Dialect):
    @cached_property
    def targets(self) -> dict[str, Target]:
        return {target.name: target for target in self.build.plan.targets}

    def party(self, node: int) -> RuleRef:
        rule = self.order.rules[node]
        return self.target_party(rule.target, rule) if rule.target else super().party(node)

    def target_party(self, name: str, rule: Rule | None = None) -> RuleRef:
        location = self.targets[name].location if name in self.targets else None
        return RuleRef(name, location, rule.location if rule and rule.location != location else None)

    def rule_name(self, node: int) -> str:
        rule = self.order.rules[node]
        return short(rule.outputs[0]) if rule.outputs else rule.target or short(rule.id)

    def edge_fix(self, edge: TargetEdge) -> Fix:
        lines = [add_dependencies(edge.target, edge.dependency)]
        if edge.linked:
            between = f"{edge.dependency}-before-{edge.target}"
            lines = [add_dependencies(between, edge.dependency), add_dependencies(edge.target, between)]
            lines.insert(0, f"add_custom_target({cmake_word(between)})")
        names = (edge.target, edge.dependency)
        edit = self._at_end(self._list_file(edge.target), lines, names, edge.dependency if edge.tool else None)
        return Fix("cmake", (edit,), (FixFileLines(edge.directory, tuple(lines), names),))

    def turned_fix(self, reader: str, producer: str) -> Fix | None:
        """Turn `add_dependencies(producer reader)` round, if that call is there to be found."""
        call = re.compile(rf"^[ \t]*(add_dependencies\s*\(\s*{re.escape(producer)}\s+{re.escape(reader)}\s*\))", re.M)
        for file in (self._list_file(producer), self._list_file(reader), self._list_file(None)):
            if found := call.search(self.text(file)):
                added = self._at_end(self._list_file(reader), [add_dependencies(reader, producer)], [reader, producer])
                return Fix("cmake", (Edit(file, "", found[1]), added))
        return None

    def module_fix(self, names: Iterable[str]) -> Fix:
        """Give each of these targets a directory of its own for Fortran's modules."""
        fixes = []
        for name in sorted(set(names)):
            word, directory = cmake_word(name), self._path(f"{self.build.plan.directory}/modules/{name}")
            lines = [f"set_target_properties({word} PROPERTIES Fortran_MODULE_DIRECTORY {directory})"]
            if self.targets[name].type != "EXECUTABLE":
                lines.append(f"target_include_directories({word} PUBLIC $<BUILD_INTERFACE:{directory}>)")
            fixes.append(self._appended(self._list_file(name), lines, [name]))
        return combined(fixes)

    def _dependency_fix(self, lacks: Sequence[MissingEdge]) -> Fix:
        needs: dict[int, dict[str, None]] = defaultdict(dict)
        fixes, readers = [], {lack.reader for lack in lacks}
        for lack in lacks:
            files = self._files(lack)
            source = self._source_of(lack.reader)
            if source and not self.delays_only(self._users[source], readers, lack.producer):
                fixes.append(
                    advise(f"{short(source)} is compiled for other targets too, which OBJECT_DEPENDS would delay")
                )
            elif files:
                needs[lack.reader].update(dict.fromkeys(files))
        sources: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
        for node, own in needs.items():
            if source := self._source_of(node):
                sources[self.order.rules[node].target or "", tuple(sorted(own))].append(source)
            else:
                fixes.append(self._rule_fix(node, sorted(own)))
        for (target, files_read), compiled in sources.items():
            lines = [
                f"set_property(SOURCE {left} TARGET_DIRECTORY {cmake_word(target)} "
                f"APPEND PROPERTY OBJECT_DEPENDS {right})"
                for left in self._lists(sorted(compiled))
                for right in self._lists(files_read)
            ]
            fixes.append(self._appended(self._list_file(target), lines, self._targets_of(target, files_read)))
        return combined(fixes)

    def _output_fix(self, producer: int, paths: Sequence[str]) -> Fix:
        """Declare byproducts, which only the call that makes a command can do."""
        if is_external_step(self.order.rules[producer]):
            return advise(f"add {some(paths)} to the BUILD_BYPRODUCTS of {self.party(producer).name}")
        rule = self.order.rules[producer]
        # With no stamp to depend on, Ninja has no other way to see the change. Cleaning deletes byproducts, though.
        if rule.always and rule.location and all(path.startswith("${BUILD}/") for path in paths):
            file, line = place_of(rule.location)
            call = self.statement_at(file, line, _CUSTOM_TARGET).lstrip()
            if call.partition("(")[2].split()[:1] == [rule.target]:
                code = f"{call[:-1].rstrip(' ')} BYPRODUCTS {' '.join(map(self._path, paths))})"
                return Fix("cmake", (Edit(file, code, call),))
        return advise(f"add {some(paths)} to the BYPRODUCTS of the command for {self.rule_name(producer)}")

    def stamp(self, node: int) -> str | None:
        return None if is_external_step(self.order.rules[node]) else super().stamp(node)

    def _files(self, lack: MissingEdge) -> list[str]:
        """The files to depend on. Within one target they have to give the order too."""
        files, reader = self.prerequisites(lack), self.order.rules[lack.reader]
        if lack.producer is not None and (producer := self.order.rules[lack.producer]).target == reader.target:
            return list(dict.fromkeys([*files, *producer.outputs[:1]]))
        return [] if reader.always or (lack.learned and files == list(lack.paths)) else files

    def _rule_fix(self, node: int, files: Sequence[str]) -> Fix:
        """Make a link or a custom command depend on some files."""
        rule, action = self.order.rules[node], self.order.actions.get(node)
        target = self.targets.get(rule.target or "")
        parts = list(word_lists(dict.fromkeys(self._target_file(path) or self._path(path) for path in files)))
        is_own = target is not None and rule.location in (None, target.location) and target.type != "UTILITY"
        if target and is_own and action and action.kind == "link":
            word = cmake_word(target.name)
            lines = [f"set_property(TARGET {word} APPEND PROPERTY LINK_DEPENDS {part})" for part in parts]
            return self._appended(self._list_file(target.name), lines, self._targets_of(target.name, files))
        if is_external_step(rule) or not rule.outputs:
            return advise(f"{self.party(node).name} must also be built again when {some(files)} changes")
        if not target or not (rule.location or target.location) or "/CMakeFiles/" in rule.outputs[0]:
            return advise(f"add {some(files)} to the DEPENDS of the command for {self.rule_name(node)}")
        file = place_of(rule.location)[0] if rule.location else self._list_file(target.name)
        output = self._path(rule.outputs[0])
        lines = [f"add_custom_command(OUTPUT {output} APPEND DEPENDS {part})" for part in parts]
        # Only its own directory can append to a command, and a fix file runs in the top one.
        fix = self._appended(file, lines, self._targets_of(target.name, files))
        return fix if file == self._list_file(None) else Fix("cmake", fix.edits)

    def _target_file(self, path: str) -> str | None:
        """The name that a program or a library has in every configuration and on every system."""
        node = self._makers.get(path)
        if node is None or not (action := self.order.actions.get(node)) or action.kind not in ("link", "archive"):
            return None
        rule = self.order.rules[node]
        target = self.targets.get(rule.target or "")
        is_own = target and target.type != "UTILITY" and rule.location in (None, target.location)
        return f"$<TARGET_FILE:{rule.target}>" if is_own and rule.outputs[:1] == (path,) else None

    def _appended(self, file: str, lines: Sequence[str], targets: Sequence[str]) -> Fix:
        addition = FixFileLines(self.build.plan.directory, tuple(lines), tuple(targets))
        return Fix("cmake", (self._at_end(file, lines, targets),), (addition,))

    def _at_end(self, file: str, lines: Sequence[str], targets: Sequence[str], tool: str | None = None) -> Edit:
        """Lines for the first of some targets, under a test for those that other configurations may lack.

        Only targets that this file has defined by then are tested for. For another, the test could drop the fix.
        """
        text, places = self.text(file), ((name, self._place(name)) for name in targets)
        own = {name: line for name, (where, line) in places if where == file and line}
        before = early_return(text, own.get(targets[0], 0))
        is_module = not file.endswith("/CMakeLists.txt")  # which may be included several times
        tests = [
            f"TARGET {cmake_word(name)}"
            for name, line in own.items()
            if (not before or line < before) and (name == tool or is_module or is_conditional(text, line))
        ]
        code = [f"if({' AND '.join(tests)})", *(f"  {line}" for line in lines), "endif()"] if tests else lines
        return Edit(file, "\n".join(code), line=before)

    def _targets_of(self, reader: str, files: Iterable[str]) -> list[str]:
        makers = (self.order.rules[self._makers[path]].target for path in files if path in self._makers)
        return list(dict.fromkeys([reader, *filter(None, makers)]))

    def _source_of(self, node: int) -> str | None:
        """What one of CMake's own rules compiles."""
        rule = self.order.rules[node]
        if not rule.outputs or not is_in_target_directory(rule.outputs[0]):
            return None
        name, action = posixpath.basename(rule.outputs[0]).rpartition(".")[0], self.order.actions.get(node)
        named = [path for path in rule.inputs if posixpath.basename(path).replace(" ", "_") == name]
        # CMake may shorten an object's name to a hash. The source comes last on the command line.
        words = reversed(action.command.argv) if action and action.kind == "compile" else ()
        return next(iter(named), None) or next((word for word in words if word in rule.inputs), None)

    def _list_file(self, target: str | None) -> str:
        return self._place(target)[0]

    def _place(self, target: str | None) -> tuple[str, int]:
        """The file and the line that define a target, or else the top CMakeLists.txt and 0."""
        location = self.targets[target].location if target in self.targets else None
        return place_of(location) if location else (f"{self._top}/CMakeLists.txt", 0)

    @cached_property
    def _top(self) -> str:
        top = source_directory(self.order.roots.expand(self.build.plan.directory))
        return self.order.roots.path(os.path.realpath(top)) if top else "${SOURCE}"

    def _lists(self, paths: Iterable[str]) -> Iterable[str]:
        return word_lists(map(self._path, paths))

    def _path(self, path: str) -> str:
        expand = self.order.roots.expand
        if not path.startswith("$"):
            return cmake_word(path)
        is_built = f"{expand(path)}/".startswith(f"{expand(self.build.plan.directory)}/") or path.startswith("${BUILD}")
        variable, top = ("BINARY", self.build.plan.directory) if is_built else ("SOURCE", self._top)
        name = posixpath.relpath(expand(path), expand(top))
        if cmake_word(name) == name:
            return f"${{CMAKE_{variable}_DIR}}/{name}"
        return f'"${{CMAKE_{variable}_DIR}}/{cmake_quoted(name)[1:]}'


def is_external_step(rule: Rule) -> bool:
    """Whether it is a step of an ExternalProject, whose commands are CMake's to declare."""
    return any(f"/{rule.target}-stamp/" in path for path in rule.outputs[:1])
