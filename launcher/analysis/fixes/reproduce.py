"""Works out how the plain build tool can be made to show a fault: as a `Reproduction`, and as a line to paste."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from launcher.analysis.findings import Reproduction
from launcher.analysis.fixes.dialects import Automake, Dialect
from launcher.analysis.fixes.tool_command import withheld
from launcher.analysis.races.conflicts import COPIED, DIRECTORY, REWRITTEN, WRITERS, Conflict
from launcher.analysis.races.order import RuleOrder
from launcher.log.roots import Roots
from launcher.plan.cmake.build_dir import TOP
from launcher.tools.syntax import depfile

_LONGEST = 1900  # characters. A command cannot be cut short, as other text is.


class Reproducer:
    def __init__(self, order: RuleOrder, dialect: Callable[[int], Dialect]) -> None:
        self._order = order
        self._dialect = dialect

    def race(self, conflict: Conflict, reader: int, producer: int) -> dict[str, Any]:
        """The `trial` and `reproduce` fields of a finding. The two rules stand for the conflict's in one plan."""
        trial = self._trial(conflict, reader, producer)
        survived = conflict.access in ("lookup", "list") and conflict.action and not conflict.action.exit
        shows = conflict.severity == "error" and conflict.kind != DIRECTORY and (conflict.by_tool or not survived)
        return {"trial": trial, "reproduce": self._line(trial, conflict) if trial and shows else None}

    def _trial(self, conflict: Conflict, reader: int, producer: int) -> Reproduction | None:
        order, path = self._order, conflict.path
        erases = conflict.writer.erases or (conflict.action and path in conflict.action.erased)
        if erases or conflict.creates or reader == producer or order.build_of[reader] is not order.build_of[producer]:
            return None
        together = conflict.kind == COPIED or (conflict.kind == WRITERS and conflict.curable)
        if not (trial := _asking(self._dialect(reader), path, reader, producer, together)):
            return None
        trial = self._with_results(trial, conflict, reader)
        stamps = (output for node in (conflict.producer, producer) for output in order.rules[node].outputs[:1])
        produced = _distinct([path, *stamps])
        if conflict.kind == COPIED:
            return replace(trial, way="together", produced=produced)
        others = tuple(name for name in produced if name != path)
        if conflict.kind == WRITERS:
            return replace(
                trial, way="together" if together else "overwrite", produced=others if together else produced
            )
        if conflict.kind == REWRITTEN:
            updates = conflict.writer.action and any(one.path == path for one in conflict.writer.action.inputs)
            return None if updates else replace(trial, way="rewriting", produced=others)
        # Ninja runs a rule when any of its outputs is missing, and Make only for the one that it was asked for.
        is_enough = path in order.rules[producer].outputs and order.build_of[producer].is_ninja
        return replace(trial, produced=(path,) if is_enough and producer == conflict.producer else produced)

    def _with_results(self, trial: Reproduction, conflict: Conflict, outer: int) -> Reproduction:
        order, action = self._order, conflict.action
        rule, system = order.rules[conflict.reader], order.build_of[conflict.reader].plan.system
        outputs = rule.outputs or (action.created if action else ())
        depfiles: list[str] = []
        if action and system != "cmake-make" and (rule.uses_depfile or system == "make"):
            depfiles = [one.path for one in action.outputs if one.path.endswith(depfile.SUFFIXES)]
            depfiles += filter(None, [action.depfile])
            if isinstance(self._dialect(conflict.reader), Automake):  # only a good compile leaves its depfile there
                depfiles += [re.sub(r"([^/]+)\.(l?o)$", r".deps/\1.P\2", name) for name in outputs[:1]]
        return replace(
            trial,
            results=_distinct([*outputs, *order.rules[outer].outputs[:1]]),
            depfiles=_distinct(name for name in depfiles if name not in outputs),
            touched=rule.outputs[:1] if rule.uses_depfile and system.endswith("ninja") else (),
        )

    def _line(self, trial: Reproduction, conflict: Conflict) -> str | None:
        """The command to paste. None if it would have to delete a file that the build was not seen to make."""
        if trial.way != "early" and conflict.kind != COPIED:
            return None
        doomed = _distinct((*trial.produced, *trial.results))
        written, disposable = self._files
        was_missing = conflict.access in ("lookup", "write") and conflict.writer.action is None
        if any(name in written and name not in disposable for name in doomed):
            return None
        if trial.path not in written and not was_missing:
            return None
        gone = [name for name in (*doomed, *trial.depfiles) if name in disposable and name not in trial.touched]
        steps = [(["rm", "-f"], gone)]
        # `configure` creates automake's depfiles, and its makefiles may fail without them.
        steps.append((["truncate", "-cs0"], [name for name in trial.depfiles if name in written and name not in gone]))
        steps.append((["touch"], [name for name in trial.touched if name in disposable]))
        # With one job, make would finish `lib` in `prog: lib lib/libv.a` before it looked for the library.
        jobs = "-j2" if trial.way != "early" or conflict.by_tool else "-j1"
        goals = [jobs, *(() if trial.way == "early" else trial.producer), *trial.reader]
        return _command(self._order.roots, trial, steps, goals)

    @cached_property
    def _files(self) -> tuple[set[str], set[str]]:
        """All that actions left, and those of them that did not exist before."""
        actions = self._order.actions.values()
        written = {output.path for action in actions for output in action.outputs}
        return written, {path for action in actions for path in action.created}


def stale_after_edit(words: Dialect, node: int, path: str) -> dict[str, Any]:
    """The `trial` and `reproduce` fields of a finding that a rule is not run again when a file changes."""
    order = words.order
    if not (trial := _asking(words, path, node, None, together=False)):
        return {}
    trial = replace(trial, way="edit", results=order.rules[node].outputs[:1])
    return {
        "trial": trial,
        "reproduce": _command(order.roots, trial, [(["touch", "-c"], [path])], ["-j1", *trial.reader]),
    }


def _asking(words: Dialect, path: str, reader: int, producer: int | None, together: bool) -> Reproduction | None:
    """A trial that has its tool and goals. None if either rule cannot be asked for by itself."""
    order, build = words.order, words.build
    rules = [order.rules[node] for node in (reader, producer) if node is not None]
    tool, goals = list(words.command), [rule.goal for rule in rules]
    if build.plan.system == "cmake-make":
        # The top Makefile takes its goals one by one, and knows only whole targets.
        directory = order.roots.expand(build.plan.directory)
        ends = {one.name: order.rules[build.offset + one.last].id for one in build.plan.targets if one.last is not None}
        if not all(rule.target in ends for rule in rules):
            return None
        wholes = [_relative(order.roots, directory, ends[rule.target or ""]) for rule in rules]
        if len(rules) == 2 and rules[0].target == rules[1].target:
            tool += ["-f", f"{posixpath.dirname(wholes[0])}/build.make"]
            goals = [_relative(order.roots, directory, rule.outputs[0]) if rule.outputs else None for rule in rules]
        elif together:
            tool, goals = [*tool, "-f", TOP], list(wholes)
    if not all(goals) or len(set(goals)) < len(goals):
        return None
    if build.plan.system == "make" and any("=" in goal for goal in filter(None, goals)):
        return None  # make would take it for a variable, and build its default goal
    asked = [(f"./{goal}" if goal.startswith("-") else goal,) for goal in filter(None, goals)]
    return Reproduction(
        way="early",
        path=path,
        directory=build.plan.directory,
        tool=tuple(tool),
        by_ninja=build.is_ninja,
        reader=asked[0],
        producer=asked[1] if producer is not None else (),
    )


def _relative(roots: Roots, directory: str, name: str) -> str:
    """A path, or the id of a rule, as CMake's Makefiles spell it."""
    return roots.expand(name if name.startswith(("$", "/")) else f"${{BUILD}}/{name}").removeprefix(f"{directory}/")


def _command(
    roots: Roots, trial: Reproduction, steps: Sequence[tuple[list[str], list[str]]], goals: Sequence[str]
) -> str | None:
    """Run some programs on some files, and then the plain build tool."""
    directory = roots.expand(trial.directory)
    commands = [["cd", directory]]
    for program, paths in steps:
        names = sorted(roots.expand(path).removeprefix(f"{directory}/") for path in paths)
        commands += [[*program, *(f"./{name}" if name.startswith("-") else name for name in names)]] if names else []
    # The log lacks the values of make's variables. Without them the line would leave files of another configuration.
    names = list(filter(None, map(withheld, trial.tool)))
    if not all(name.isidentifier() for name in names):
        return None
    tool = [f'{name}="${name}"' if (name := withheld(word)) else shlex.quote(roots.expand(word)) for word in trial.tool]
    tests = [f': "${{{name}?set it as it was for the build}}"' for name in names]
    last = " ".join(["env", "INKDRY_DISABLE=1", *tool, shlex.join(goals)])
    line = f"({' && '.join([*tests, *map(shlex.join, commands), last])})"
    return line if len(line) <= _LONGEST else None


def _distinct(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(paths))
