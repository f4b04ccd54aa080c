"""Turns the rules that GNU Make reports for a general makefile into a graph."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise

from launcher.log.secrets import is_secret_name
from launcher.plan.api import OBJECTS
from launcher.plan.graph import RuleGraph, distinct, reach
from launcher.plan.make.database import File, WrittenRecipe
from launcher.plan.make.query import MakefileRules
from launcher.plan.paths import Paths, mtime, optional_text
from launcher.plan.rule import PlanRule
from launcher.plan.tool_args import job_count, of_make


def drop_cycles(rules: list[PlanRule], goals: Iterable[int]) -> list[int]:
    """Drop each edge that closes a cycle, and give the rules that the goals need, in the order of a serial build."""
    done: dict[int, None] = {}
    for goal in goals:
        entered = {} if goal in done else {goal: iter(rules[goal].after)}
        while entered:
            index = next(reversed(entered))
            awaited = next(entered[index], None)
            if awaited is None:
                done[entered.popitem()[0]] = None
            elif awaited in entered:
                rules[index].after = tuple(other for other in rules[index].after if other != awaited)
                rules[index].triggers = tuple(other for other in rules[index].triggers if other != awaited)
            elif awaited not in done:
                entered[awaited] = iter(rules[awaited].after)
    return list(done)


def serialize(rules: list[PlanRule], serial_order: list[int]) -> None:
    """Orders each rule after the one before it, as `.NOTPARALLEL` does."""
    for first, then in pairwise(serial_order):
        rules[then].after = distinct([*rules[then].after, first])


def order_goals(rules: list[PlanRule], goals: Sequence[int], done_first: Iterable[int]) -> None:
    """Orders the later goals of a serial make after one that makes no file, as in `make clean all`.

    No makefile could state that order. Goals that make files stay unordered, so that a missing edge is still found.
    """
    seen = set(done_first)
    earlier: tuple[int, ...] = ()
    for goal in goals:
        own = [index for index in reach([goal], lambda index: rules[index].after) if index not in seen]
        seen.update(own)
        for index in own:
            rules[index].after = distinct([*rules[index].after, *earlier])
        if own and not any(rules[index].outputs or rules[index].in_all for index in own):
            earlier += (goal,)


def wait(rules: list[PlanRule], reached: list[int], stages: dict[int, list[tuple[int, ...]]]) -> None:
    """Delays the rules to the right of a `.WAIT` and their prerequisites, unless make reaches them another way."""
    needs = {index: rules[index].after for index in reached}
    users = Counter(awaited for after in needs.values() for awaited in after)
    for cut in stages.values():
        earlier: list[int] = []
        for stage in cut:
            pending = [index for index in stage if index not in earlier]
            # A rule that several stages need begins in the first of them.
            within: Counter[int] = Counter()
            while pending:
                index = pending.pop()
                within[index] += 1
                if within[index] == users[index]:
                    rules[index].after = distinct([*rules[index].after, *earlier])
                    pending += needs[index]
            earlier += stage


MAKEFILES = "(makefiles)"  # the phony rule that ends when every makefile has been remade

_SPECIAL = re.compile(r"\.[A-Z_]+")
_MEMBER = re.compile(r"\([^()]+\)$")
_OWN_NAME = re.compile(r"\$[@*%]|\$[({][@*%](?!D)")
_ALL_INPUTS = re.compile(r"\$[({]?[\^+?]")
_MOMENT = re.compile(r"\$[({]?\?|\$[({]realpath ")
_EVAL = re.compile(r"\$[({]eval\s")
_BUILT_IN = {"OUTPUT_OPTION": "-o $@"}
_REFERENCE = re.compile(r"\$[({](?:call +)?([\w.-]+)|\$(\w)")
_CHECK = re.compile(
    r"[@+\s-]*(?:(?:true|:)?$|(?:test|\[) -[efr] \$@ (?:\] )?\|\|"
    r"|if (?:test|\[) (?:! -[efr] \$@|-[efr] \$@ ?\]?; then :;))"
)
_BETWEEN = re.compile(r"\t|\s*(?:#|$|ifn?eq\b|ifn?def\b|else\b|endif\b)")


def graph_of_rules(makefile: MakefileRules, goals: list[str], paths: Paths, jobs: Sequence[str] = ()) -> RuleGraph:
    """`jobs` are the values of `-j` on make's command line."""
    return _Reader(makefile, paths).read(goals or list(filter(None, [makefile.default_goal])), jobs)


class _Reader:
    def __init__(self, makefile: MakefileRules, paths: Paths) -> None:
        self.makefile, self.paths = makefile, paths
        self.graph = RuleGraph("make")
        self.specials = {
            it.name: it.prerequisites for it in makefile.files if it.is_target and _SPECIAL.fullmatch(it.name)
        }
        self.files = {file.name: file for file in makefile.files}
        self.phony = {file.name for file in makefile.files if file.phony}
        self.indices: dict[str, int] = {}  # the rule to wait for: of double-colon rules, the last
        self.members: list[list[File]] = []  # by rule
        self.made: set[str] = set()
        self.uses, self.holding, self.location = cache(self._uses), cache(self._holding), cache(self._location)
        self.lines_of = cache(lambda name: re.split(r"\r?\n", optional_text(paths.output(name))))

    def read(self, goals: list[str], given_jobs: Sequence[str]) -> RuleGraph:
        graph, rules = self.graph, self.graph.rules
        # Make lists its files by their hashes. Groups come first, so that their other members join them.
        for file in sorted(self.makefile.files, key=lambda file: (not file.also_makes, file.name)):
            self.add(file)
        self.adopt_side_effects()
        self.join_copies()
        for index in range(len(rules)):
            self.link(index)
        variables = [*self.makefile.variables.items(), *self.makefile.specific]
        graph.secrets = {name: self.substituted(value) for name, value in variables if is_secret_name(name)}
        makefiles, wanted = self.makers_of(self.makefile.makefiles), self.makers_of(goals)
        remade = drop_cycles(rules, makefiles)
        reached = drop_cycles(rules, [*makefiles, *wanted])
        drop_cycles(rules, [*reached, *range(len(rules))])
        graph.mark_all(self.makers_of(filter(None, [self.makefile.default_goal])))
        prerequisites = [rule.after for rule in rules]
        self.add_waits(reached)
        graph.defaults = list(wanted)
        if jobs := of_make((), {"MAKEFLAGS": self.makefile.variables.get("MAKEFLAGS", "")}).values("j"):
            graph.settings["jobs"] = jobs[-1]
        if job_count(["1", *jobs, *given_jobs][-1]) == 1:
            order_goals(rules, wanted, remade)
        if any(not rules[index].phony for index in remade):
            for index in set(range(len(rules))).difference(remade):
                rules[index].after += (len(rules),)
            gate = PlanRule(self.paths.id(MAKEFILES), after=makefiles, names=(MAKEFILES,), phony=True, in_all=True)
            graph.defaults.append(graph.add(gate))
        for rule, own in zip(rules, prerequisites, strict=False):
            rule.incidental = rule.after[len(own) :]
            rule.gates = rule.after if "serial" in graph.settings else rule.gates + rule.incidental
        return graph

    def makers_of(self, names: Iterable[str]) -> tuple[int, ...]:
        return distinct(self.indices[name] for name in names if name in self.indices)

    def substituted(self, text: str) -> str:
        """Fills in the plain references of a short value, a few levels deep."""
        for _ in range(8):
            if len(text) < 4096:
                text = re.sub(r"\$[({](\w+)[)}]", lambda found: self.makefile.variables.get(found[1], "")[:4096], text)
        return text

    def add(self, file: File) -> None:
        earlier = self.indices.get(file.name)
        if _SPECIAL.fullmatch(file.name) or (earlier is not None and not file.double_colon):
            return
        if not (file.recipe or file.prerequisites or file.phony):
            return
        names = tuple(sorted({file.name, *file.also_makes}))
        rule = PlanRule(self.paths.id(names[0]), names=names, goal=names[0], phony=not _has_commands(file.recipe))
        rule.after = () if earlier is None else (earlier,)
        rule.always = file.phony or (file.double_colon and not file.prerequisites)
        if file.recipe and not rule.phony:
            self.describe(rule, file, file.recipe)
        elif not file.phony:
            rule.file = self.paths.output(file.name)
        index = self.graph.add(rule)
        self.members.append([file, *(self.files[it] for it in names if it != file.name and it in self.files)])
        self.indices |= dict.fromkeys(names, index)

    def describe(self, rule: PlanRule, file: File, recipe: WrittenRecipe) -> None:
        files = [] if _only_checks(file, recipe) else [name for name in rule.names if name not in self.phony]
        self.made.update(files)
        rule.outputs = distinct(self.paths.output(_MEMBER.sub("", name)) for name in files)
        rule.lines = tuple(line.lstrip("@+- \t") for line in recipe.lines if line)
        ignored = self.specials.get(".IGNORE")
        ignores_all = ignored is not None and (not ignored or file.name in ignored)
        lines = enumerate(filter(None, recipe.lines))
        rule.ignored = tuple(at for at, line in lines if ignores_all or re.match(r"[@+\s]*-", line))
        rule.tolerant = bool(rule.ignored)
        rule.varies = self.uses(recipe, _MOMENT)
        if self.uses(recipe, _EVAL):
            self.graph.settings["evaluates"] = ""
        rule.passes_inputs = self.uses(recipe, _ALL_INPUTS)
        rule.skipped = "is an intermediate" in file.status and "File has not been updated" in file.status
        if recipe.file:
            rule.defined_at = self.location(recipe.file, recipe.line)

    def _location(self, makefile: str, recipe_line: int) -> str:
        """Returns the place of the rule above a recipe, since make reports only where the recipe begins."""
        lines = self.lines_of(makefile)
        position = min(recipe_line, len(lines)) - 1
        while position > 0 and (_BETWEEN.match(lines[position]) or lines[position - 1].endswith("\\")):
            position -= 1
        return self.paths.location(makefile, position + 1)

    def adopt_side_effects(self) -> None:
        """Takes `parser.h: parser.c` with no commands to mean that one rule makes both, unless the file is a source."""
        rules = self.graph.rules
        used = {name for file in self.makefile.files if file.recipe for name in file.prerequisites}
        for file, *_ in self.members:
            is_file = not file.phony and (file.name in used or "." in os.path.basename(file.name))
            if not is_file or file.name in self.made or len(file.prerequisites) != 1:
                continue
            path = self.paths.output(file.name)
            # An object whose source has yet to be made has no recipe here either.
            if file.prerequisites[0] in self.made and (file.recipe or not (path.endswith(OBJECTS) or mtime(path))):
                maker = rules[self.indices[file.prerequisites[0]]]
                maker.outputs += (path,)
                maker.byproducts += 1

    def join_copies(self) -> None:
        """Marks as copies the targets of one rule whose recipe ignores `$@`, since each run makes them all."""
        rules = self.graph.rules
        by_rule: dict[tuple[WrittenRecipe, tuple[str, ...]], list[int]] = {}
        for index, (file, *_) in enumerate(self.members):
            if file.recipe and rules[index].outputs and not (file.also_makes or file.variables or file.double_colon):
                by_rule.setdefault((file.recipe, tuple(file.prerequisites[:1])), []).append(index)
        for (recipe, _), copies in by_rule.items():
            if len(copies) > 1 and recipe.file and not self.uses(recipe, _OWN_NAME):
                outputs = [path for index in copies for path in rules[index].outputs]
                for rule in map(rules.__getitem__, copies):
                    rule.outputs, rule.copies = distinct([*rule.outputs, *outputs]), tuple(copies)
                    rule.byproducts = len(rule.outputs) - 1

    def _uses(self, recipe: WrittenRecipe, pattern: re.Pattern[str]) -> bool:
        """Whether a recipe holds something, itself or through any variable."""
        lines = [line.replace("$$", "") for line in recipe.lines]
        return any(map(pattern.search, lines)) or not self.holding(pattern).isdisjoint(_references(" ".join(lines)))

    def _holding(self, pattern: re.Pattern[str]) -> set[str]:
        """The variables that hold something, themselves or through others."""
        values = [*_BUILT_IN.items(), *self.makefile.variables.items(), *self.makefile.specific]
        users: dict[str, list[str]] = {}
        for name, value in values:
            for used in _references(value):
                users.setdefault(used, []).append(name)
        direct = [name for name, value in values if pattern.search(value.replace("$$", ""))]
        return set(reach(direct, lambda name: users.get(name, ())))

    def link(self, index: int) -> None:
        rule = self.graph.rules[index]
        listed = [name for file in self.members[index] for name in file.prerequisites]
        normal = [name for file in self.members[index] for name in _normal(file)]
        learned = [name for own in rule.names for name in self.makefile.learned.get(own, ())]
        rule.after = distinct([*rule.after, *self.makers_of(listed)])
        rule.triggers = self.makers_of(normal + learned)
        self.graph.validations += [(index, maker) for maker in self.makers_of(learned) if maker not in rule.after]
        if not rule.phony:
            rule.inputs = self.inputs(rule, normal)
            inputs = distinct([*rule.inputs, *map(self.path, learned)])
            rule.inputs, rule.scanned = inputs, inputs != rule.inputs
        others = listed if rule.phony else sorted(set(listed).difference(normal))
        rule.needs = distinct(self.path(name) for name in others if self.has_no_rule(name))

    def has_no_rule(self, name: str) -> bool:
        file = self.files.get(name)
        return file is not None and name != ".WAIT" and not (file.is_target or file.phony or name in self.indices)

    def inputs(self, rule: PlanRule, names: list[str]) -> tuple[str, ...]:
        """Returns the files among and behind some prerequisites. One that names no file makes the rule always run."""
        found = reach(names, lambda name: _normal(self.files[name]) if self.is_mere_name(name) else ())
        files = [name for name in found if not self.is_mere_name(name)]
        rule.always |= len(files) < len(found)
        return distinct(map(self.path, files))

    def is_mere_name(self, name: str) -> bool:
        file = self.files.get(name)
        if not file or file.phony or name in self.made or not file.is_target:
            return name in self.phony
        is_side_effect = len(file.prerequisites) == 1 and file.prerequisites[0] in self.made
        # `lib/libv.a: lib ;` names a file that a prerequisite makes on the side.
        is_side_effect |= bool(file.recipe and file.prerequisites)
        return not is_side_effect and not mtime(self.paths.output(name))

    def path(self, name: str) -> str:
        return self.paths.output(_MEMBER.sub("", name)) if name in self.made else self.paths.source(name)

    def add_waits(self, reached: list[int]) -> None:
        rules = self.graph.rules
        serial = self.specials.get(".NOTPARALLEL")
        if serial is not None and (not serial or self.makefile.version < (4, 4)):
            self.graph.settings["serial"] = ""
            serialize(rules, reached)
        elif self.makefile.version >= (4, 4):
            stages = {index: self.stages(self.members[index][0], serial or []) for index in reached}
            wait(rules, reached, {index: found for index, found in stages.items() if len(found) > 1})
            for index in reached:
                listed = self.members[index][0]
                # What stands before the last .WAIT is over before make looks at the rest.
                waits = [at for at, name in enumerate(listed.prerequisites) if name == ".WAIT"]
                end = None if listed.name in (serial or ()) else max(waits, default=0)
                rules[index].gates = self.makers_of(listed.prerequisites[:end])

    def stages(self, file: File, serial: list[str]) -> list[tuple[int, ...]]:
        """A rule's prerequisites, cut at each `.WAIT`."""
        stages: list[list[str]] = [[]]
        for name in file.prerequisites:
            if name == ".WAIT" or file.name in serial:
                stages.append([])
            stages[-1].append(name)
        return list(filter(None, map(self.makers_of, stages)))


def _references(text: str) -> list[str]:
    return [long or short for long, short in _REFERENCE.findall(text.replace("$$", ""))] if "$" in text else []


def _has_commands(recipe: WrittenRecipe | None) -> bool:
    """Whether make starts a process for a recipe. It starts none for an empty line or for `:`."""
    return recipe is not None and any(line.lstrip("@+- \t") not in ("", ":") for line in recipe.lines)


def _only_checks(file: File, recipe: WrittenRecipe) -> bool:
    """Whether a recipe leaves an existing target alone, as Automake's `config.h: stamp-h1` does in every build."""
    return len(file.prerequisites) == 1 and all(map(_CHECK.match, recipe.lines))


def _normal(file: File) -> list[str]:
    names = file.prerequisites
    return [name for name in (names[: names.index("|")] if "|" in names else names) if name != ".WAIT"]
