"""Asks GNU Make for its rules, without letting it run or even expand one recipe.

`make -pn` runs `+` and `$(MAKE)` lines, remakes included makefiles, and expands `$(shell)` and `$(file)` in every
recipe that it prints. So make is run twice. The first run reads the project's makefiles, and dies in the first recipe
that it comes to, which is ours; it prints its database as it dies. The second gets a copy of those rules with empty
recipes, and applies pattern rules and search paths to the goals.
"""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from launcher.errors import UserError
from launcher.plan.api import Invocation
from launcher.plan.graph import distinct
from launcher.plan.make.database import Database, File, WrittenRecipe, parse_database
from launcher.plan.make.second_make import run_second_make
from launcher.plan.paths import optional_content
from launcher.plan.tool_args import ToolArguments
from launcher.tools.syntax import depfile

# Makefiles are remade before any goal: the last that was read comes first in Make 4.3, and the first in 4.4.
_FIRST, _LAST = ".inkdry-first", ".inkdry-last"
_STOP = f"{_FIRST} {_LAST}: ; $(error inkdry has read the makefiles)"
_READING = re.compile(r"^Reading makefile '(.*)'(?: \([^()]*\))*\.\.\.$", re.MULTILINE)
_DEPFILE = re.compile(r".*\.(?:d|dep|P|Po|Plo|Tpo)")
_SCANNER = re.compile(r"\s-MM?\s|makedep|mkdep")
_SETTINGS = re.compile(r"\..*|-.*|MAKE.*|MFLAGS|GNUMAKEFLAGS|VPATH|GPATH|SUFFIXES|CURDIR")


class MakefileRules(Struct):
    version: tuple[int, int]
    variables: dict[str, str]
    files: list[File]
    makefiles: tuple[str, ...]  # with those that are included but missing
    default_goal: str | None
    learned: dict[str, list[str]]  # by target: the prerequisites that only a compiler's depfile gives it
    specific: list[tuple[str, str]] = []  # the names and values of variables that belong to a target or a pattern


def query_rules(invocation: Invocation, arguments: ToolArguments, makefiles: list[str]) -> MakefileRules:
    words = [f"-{letter}{value}" for letter, value in arguments.options if letter in "erRIE"]
    words += [f"--eval={_STOP}", f"--eval=-include {_FIRST}", *(f"-f{name}" for name in (*makefiles, _LAST))]
    printed, errors = _run(invocation, [*words, "--debug=v", "--", *arguments.variables, *arguments.goals])
    if "inkdry has read the makefiles" not in errors:
        raise UserError(f"make cannot read its makefiles a second time: {errors.strip().splitlines()[-1:]}")
    written = parse_database(printed)
    read = distinct(name.removeprefix("./") for name in _READING.findall(printed) if name not in (_FIRST, _LAST))
    default_goal = written.variables.get(".DEFAULT_GOAL", "").strip() or None
    learned = _take_learned(written, read, invocation.cwd)
    # Only a search for a pattern rule tells `a.s: gen.h` from `parser.h: parser.c`, which one recipe makes together.
    in_doubt = (
        file.name for file in written.files if len(file.prerequisites) == 1 and not file.recipe and not file.phony
    )
    goals = [
        *read,
        *arguments.goals,
        *filter(None, [default_goal]),
        *(it for names in learned.values() for it in names),
        *(name for name in in_doubt if name[0] != "." or "/" in name),
    ]
    files = _apply(invocation, written, distinct(goals))
    return MakefileRules(written.version, written.variables, files, read, default_goal, learned, written.specific)


def _run(invocation: Invocation, words: list[str], **variables: str) -> tuple[str, str]:
    printed = run_second_make(invocation, ["-p", *words], {"LANGUAGE": "C", **variables})
    return printed.output, printed.errors


def _take_learned(written: Database, makefiles: tuple[str, ...], directory: str) -> dict[str, list[str]]:
    """Remove the prerequisites that come from depfiles, but for those depfiles that make brings up to date first."""
    targets = {file.name: file for file in written.files}
    made = [file.name for file in written.patterns if file.recipe and file.recipe.file and file.name != "%"]
    suffixes = tuple(name.rpartition("%")[2] for names in made for name in names.split() if not name.endswith("%"))
    listed: dict[str, Counter[str]] = {}
    for name in filter(_DEPFILE.fullmatch, makefiles):
        own = targets.get(name)
        if not (_scans(own.recipe) or own.prerequisites if own and own.recipe else name.endswith(suffixes)):
            rules = list(depfile.rules(optional_content(os.path.join(directory, name))))
            for target, prerequisites in rules if _is_one_compiles(rules) else ():
                listed.setdefault(_as_make_spells(target), Counter()).update(map(_as_make_spells, prerequisites))
    learned = {}
    for target, counts in listed.items():
        if file := targets.get(target):
            learned[target] = [name for name in counts if name in targets]
            kept = Counter(file.prerequisites) - counts
            file.prerequisites = [name for name in file.prerequisites if name in kept]
    return learned


def _is_one_compiles(rules: list[tuple[str, list[str]]]) -> bool:
    """Whether a depfile is for one object. A list for many comes with the sources, so a clean build has it too."""
    kind = os.path.splitext(rules[0][0])[1] if rules else ""
    return len({needed[0] for target, needed in rules if needed and os.path.splitext(target)[1] == kind}) < 2


def _scans(recipe: WrittenRecipe) -> bool:
    """Whether it lists dependencies by itself. Automake's rule for a missing depfile only makes an empty one."""
    return any(map(_SCANNER.search, recipe.lines))


def _as_make_spells(name: str) -> str:
    return re.sub(r"^(?:\./+)+", "", name) if name.startswith("./") else name


def _apply(invocation: Invocation, written: Database, goals: tuple[str, ...]) -> list[File]:
    """The files of the second run, each with the recipe that the first run gave for it."""
    targets = [file for file in written.files if file.is_target and file.name not in (_FIRST, _LAST, ".SUFFIXES")]
    rules = written.patterns + targets
    with tempfile.NamedTemporaryFile(prefix="inkdry") as copy:
        lines = [f"{copy.name}: ;", *_copy(written, rules), f".inkdry-goals: {' '.join(map(_escape, goals))} ;", ""]
        copy.write(os.fsencode("\n".join(lines)))
        copy.flush()
        printed, errors = _run(invocation, ["-nkrs", "-f", copy.name, ".inkdry-goals"], MAKEFILES="", VPATH="")
    if f"{copy.name}:" in "".join(line for line in errors.splitlines() if "***" in line and "Stop." in line):
        raise UserError(f"make cannot read back its own rules: {errors.strip().splitlines()[-1]}")
    files = [file for file in parse_database(printed).files if file.name not in (copy.name, ".inkdry-goals")]
    for file in files:
        origin, file.recipe = _origin(file.recipe, rules), None
        if origin:
            file.recipe = origin.recipe
            file.also_makes = file.also_makes or origin.also_makes
            file.variables = origin.variables
    return files


def _origin(recipe: WrittenRecipe | None, rules: list[File]) -> File | None:
    found = re.fullmatch(r": (\d+)", recipe.lines[0]) if recipe and recipe.lines else None
    return rules[int(found[1])] if found else None


def _copy(written: Database, rules: list[File]) -> Iterator[str]:
    """The same rules as a makefile, with each recipe replaced by the number of its rule."""
    yield from written.vpaths
    if expands_twice := any(file.name == ".SECONDEXPANSION" and file.is_target for file in rules):
        yield ".SECONDEXPANSION:"
        for name, value in written.variables.items():
            if not _SETTINGS.fullmatch(name):
                yield f"define {name}\n{value}\nendef"
        yield from (line.replace("#", "\\#") for file in rules for line in file.variables)
    for number, file in enumerate(rules):
        name, text = _escape(file.name).replace("%", "\\%"), " ".join(file.prerequisites)
        if number < len(written.patterns):
            name, text = _raw(file.name), _raw(text)
        elif expands_twice and "$" in text:  # Make 4.4 has put its second expansion off
            yield f"define .inkdry{number}\n{_with_stem(text, file)}\nendef"
            text = f"$$(.inkdry{number})"
        else:
            text = " ".join(map(_escape, file.prerequisites))
        yield f"{name} {'::' if file.double_colon else ':'} {text}"
        if file.recipe:
            yield f"\t: {number}"


def _with_stem(text: str, file: File) -> str:
    stem = re.search(r"pattern stem: '(.+)'", file.status)
    return re.sub(r"%|\$\*|\$\(\*\)", lambda _: stem[1], text) if stem else text


def _escape(name: str) -> str:
    return re.sub(r"[ :#;]", r"\\\g<0>", name.replace("$", "$$")).replace("=", "$(or =)")


def _raw(text: str) -> str:
    return text.replace("$", "$$").replace("#", "\\#")
