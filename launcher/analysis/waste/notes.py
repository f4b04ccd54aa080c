"""Words each needless dependency as a note, with the narrow dependencies that replace it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from launcher.analysis.findings import Finding, Language, RuleRef
from launcher.analysis.waste.narrow import Dependency
from launcher.analysis.waste.needless import NeedlessLine, Waste
from launcher.analysis.wording import short, some
from launcher.plan.fix_syntax import cmake_word, make_word, ninja_advice, ninja_word, prerequisites, word_lists

KIND = "needless-dependency"
_MOST_NAMED = 3


def needless_dependencies(found: Iterable[Waste]) -> Iterator[Finding]:
    """The greatest saving first."""
    lines = [(line, waste) for waste in found for line in waste.lines]
    for line, waste in sorted(lines, key=lambda pair: (-pair[0].path_saving, -pair[0].alone_saving)):
        yield _note(line, waste)


def _note(line: NeedlessLine, waste: Waste) -> Finding:
    names = [unit.name for unit in waste.units]
    dependants = list(dict.fromkeys([names[line.best], *(names[unit] for unit, _ in line.dropped)]))
    awaited = list(dict.fromkeys(names[other] for _, other in line.dropped))
    one, part = len(dependants) == 1, not {unit for unit, _ in line.added}.isdisjoint(dict(line.dropped))
    now, then = line.alone
    language: Language = "cmake" if waste.build.is_cmake else "make"
    is_ninja = waste.build.plan.system == "ninja"
    code = [] if is_ninja else (_cmake_lines if waste.build.is_cmake else _make_lines)(line, waste)
    advice = f"take {_to_remove(line, waste)} out of the dependencies at {short(line.location)}"
    advice += _ninja_advice(line, waste) if is_ninja else ", and add these" * bool(code)
    advice += "; this holds for the configuration that was recorded"
    return Finding(
        kind=KIND,
        severity="note",
        paths=(),
        key=f"{', '.join(sorted(dependants)[:3])} -> {', '.join(sorted(awaited)[:3])}",
        message=f"{some(dependants)} {'waits' if one else 'wait'} for {some(awaited)} ({short(line.location)}), "
        f"and {'uses' if one else 'use'} {'only part' if part else 'nothing'} of what that builds",
        reader=RuleRef(dependants[0], line.location),
        producer=RuleRef(awaited[0]),
        evidence=(
            f"estimated saving on the critical path: {line.path_saving:.1f} s",
            f"estimated saving for building {names[line.best]} alone: {line.alone_saving:.1f} s of work"
            + (f"; with every such note taken, {now - then:.1f} s" if now - then > line.alone_saving + 0.05 else ""),
        ),
        fix="\n".join(code) or advice,
        language=language if code else None,
        advice=advice if code else "",
    )


def _to_remove(line: NeedlessLine, waste: Waste) -> str:
    units = [waste.units[at] for at in dict.fromkeys(other for _, other in line.dropped)]
    if sum(unit.is_binary for unit in units) <= _MOST_NAMED:
        return ", ".join(unit.name for unit in units)
    return ", ".join([*(unit.name for unit in units if not unit.is_binary), "every library and program"])


def _make_lines(line: NeedlessLine, waste: Waste) -> list[str]:
    """A new prerequisite reruns its rule only if one that it replaces did."""
    build, words = waste.build, [make_word(unit.name) for unit in waste.units]
    rerun = {unit for unit, other in line.dropped if other not in build.plan.rules[unit].order_only}
    lines = []
    for unit, others in _by_dependant(line.added).items():
        lines += prerequisites([words[unit]], [words[at] for at in others], order_only=unit not in rerun)
    goals = [words[goal - build.offset] for run in build.runs for goal in run]
    return lines + prerequisites(goals[:1], [words[at] for at in line.orphaned], order_only=True)


def _ninja_advice(line: NeedlessLine, waste: Waste) -> str:
    names = [unit.name for unit in waste.units]
    steps = [
        ninja_advice([names[unit]], [names[at] for at in others], order_only=False)
        for unit, others in _by_dependant(line.added).items()
    ]
    return "".join(f"; {step}" for step in steps + [f"add `default {ninja_word(names[at])}`" for at in line.orphaned])


def _cmake_lines(line: NeedlessLine, waste: Waste) -> list[str]:
    units, added = waste.units, _by_dependant(line.added)
    lines = []
    for unit, others in added.items():
        name = cmake_word(units[unit].name)
        # Under Ninja, compiles wait for a library to be linked only by way of a utility target.
        if units[unit].is_binary and any(units[at].is_binary for at in others):
            between = cmake_word(f"{units[unit].name}-prerequisites")
            lines += [f"if(NOT TARGET {between})", f"  add_custom_target({between})", "endif()"]
            lines.append(f"add_dependencies({name} {between})")
            name = between
        lines += [
            f"add_dependencies({name} {text})" for text in word_lists(cmake_word(units[at].name) for at in others)
        ]
    lines += [
        f"set_property(TARGET {cmake_word(units[at].name)} PROPERTY EXCLUDE_FROM_ALL FALSE)" for at in line.orphaned
    ]
    return lines


def _by_dependant(dependencies: Iterable[Dependency]) -> dict[int, list[int]]:
    grouped = defaultdict(list)
    for unit, other in dependencies:
        grouped[unit].append(other)
    return grouped
