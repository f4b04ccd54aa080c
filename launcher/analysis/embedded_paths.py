"""Finds outputs that contain a root's absolute path, and so differ from one checkout to the next.

A path travels: from a generated header into an object, an archive and a program. Only the action that first wrote it
is named, with the outputs that inherit it. Actions of one target and kind share a cure, and so one note.
Where the cure is a setting of the whole build, such as that for a RUNPATH, all targets share the note.
Compilers and linkers get a note only in a build that maps its paths, since they otherwise write them by design.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from launcher.analysis.findings import Finding
from launcher.analysis.outputs import may_name_roots
from launcher.analysis.wording import short, some
from launcher.log.records import Action, Log, Version
from launcher.normalize.settings import VARIABLE
from launcher.tools.shared_files import SharedFiles

_DEFINED = "a -D option holds the path: pass a relative one, or pass it at run time"
_SPELLED = "a source or a configured header spells out the path: make it relative"
_LAMBDA = (
    "older Clangs write `(lambda at PATH)` into __PRETTY_FUNCTION__, as in an assert in a template, whatever the "
    "prefix maps say: use a newer Clang (19 maps it), or compile by relative paths"
)
_COMPILER = "the compiler writes the path in spite of the prefix maps: compile by relative paths"
_LIBTOOL = "libtool's wrappers and uninstalled programs name the build tree: compare the installed files"
# What in a command puts a path into its output, and the cure. The first match counts.
_CAUSES = (
    ("link", r"-rpath[,= ]\S*\$\{", "set(CMAKE_BUILD_RPATH_USE_ORIGIN ON), or link with an $ORIGIN-relative RUNPATH"),
    ("compile", r" -E ", "preprocessed text names its sources as the command spells them: compare the objects"),
    ("compile", r"-D ?\S*\$\{", _DEFINED),
    ("compile", r"(?i)\.f(or|\d\d)?( |$)", "Fortran's run-time errors name the source: compile by relative paths"),
    ("compile", r"-coverage|-fprofile-(arcs|generate)", "coverage tools need real paths: compare other builds"),
    (
        "compile",
        r"-gsplit-dwarf",
        "a debugger finds .dwo files by this path: give up -gsplit-dwarf, or map it yourself",
    ),
    ("compile", r"-fsanitize=", "sanitizers record sources as the command spells them: compile by relative paths"),
    ("compile", r"-flto|-fgpu-rdc", "intermediate code records the source's path: compare the programs instead"),
    ("compile", r"-header\b|-emit-pch", "a precompiled header records its files' paths: compare the objects"),
    ("compile", r"-fmodule-output|--precompile", "a module's interface records its files' paths: compare the objects"),
    ("compile", r"nvcc.* (-G|-lineinfo|--generate-line-info)\b", "nvcc cannot map the paths in device line tables"),
)
_UNMAPPED = "build with --reproducible, or give the compiler -ffile-prefix-map"
_GENERATED = "have the command write a path relative to its root, or give it relative paths"
_LISTED = 3
_CLANG_MAPS_LAMBDAS = 17

_Place = tuple[str, str]  # a file's path, and the root that it contains


def embedded_roots(log: Log) -> Iterator[Finding]:
    """The notes for actions that put a root's path into a file."""
    shared = SharedFiles(log.header.shared)
    products = [(action, found) for action in log.actions if (found := _embedding_outputs(action, shared))]
    mapped = bool(products) and maps_paths(log)
    origins: dict[_Place, set[str]] = {}  # the outputs that it was first written to
    first: dict[tuple[str, str], list[tuple[Action, Version]]] = defaultdict(list)
    inherited: dict[str, set[str]] = defaultdict(set)
    for action, outputs in sorted(products, key=lambda product: product[0].end):
        taken = _taken_from_inputs(action, origins)
        for output in outputs:
            for root in output.embeds:
                origins[output.path, root] = taken.get(root) or {output.path}
                for origin in taken.get(root, ()):
                    inherited[origin].add(output.path)
            if not taken.keys() >= set(output.embeds) and (mapped or action.kind in ("custom", "tablegen")):
                cure = _cure(action, output, log)
                first[_owner(action) if cure in (_DEFINED, _SPELLED, _GENERATED) else "", cure].append((action, output))
    for (_, cure), written in first.items():
        yield _finding(written, cure, {path for _, output in written for path in inherited[output.path]})


def has_prefix_map(action: Action) -> bool:
    return any("-prefix-map=" in " ".join(command.ran or command.argv) for command in action.commands)


def maps_paths(log: Log) -> bool:
    """Whether a build is meant to be the same in any directory. Otherwise paths in compilers' outputs are no fault."""
    settings = {action.command.env.get(VARIABLE, "") for action in log.actions}
    return any("paths" in setting.lower() for setting in settings) or any(map(has_prefix_map, log.actions))


def _embedding_outputs(action: Action, shared: SharedFiles) -> list[Version]:
    return [
        output
        for output in action.outputs
        if output.embeds and action.exit == 0
        if not may_name_roots(action, output.path) and output.path not in shared
    ]


def _taken_from_inputs(action: Action, origins: dict[_Place, set[str]]) -> dict[str, set[str]]:
    """For each root, the first outputs from which it reached this action. A tool does not pass its own paths on."""
    taken: dict[str, set[str]] = {}
    for version in action.inputs:
        for root in version.embeds if version.path not in action.executed else ():
            if found := origins.get((version.path, root)):
                taken.setdefault(root, set()).update(found)
    return taken


def _cure(action: Action, output: Version, log: Log) -> str:
    text = action.text
    if "libtool " in text and "--mode=link" in text:
        return _LIBTOOL
    for kind, pattern, cure in _CAUSES:
        if kind == action.kind and re.search(pattern, text):
            return cure
    if action.kind != "compile":
        return _GENERATED
    if not has_prefix_map(action):
        return _UNMAPPED
    sources = (each for each in action.inputs if each.path not in action.executed)
    spelled = any({*each.embeds} & {*output.embeds} and not may_name_roots(action, each.path) for each in sources)
    if _is_old_clang_on_cxx(action, log):
        return f"{_SPELLED}. If none does so outside a comment, {_LAMBDA}" if spelled else _LAMBDA
    return _SPELLED if spelled else _COMPILER


def _is_old_clang_on_cxx(action: Action, log: Log) -> bool:
    if not re.search(r"\+\+|\.(cc|cpp|cxx|C|cu|hip|mm)\b", action.text):
        return False
    for tool in (each for each in action.inputs if each.path in action.executed and "clang" in each.path):
        version = log.facts.get(tool.sha256 or "", {}).get("version", "")
        number = re.search(r"(?:clang version |llvm-|clang-)(\d+)", f"{version} {tool.path}")
        return not number or int(number[1]) < _CLANG_MAPS_LAMBDAS
    return False


def _finding(written: list[tuple[Action, Version]], cure: str, inheritors: set[str]) -> Finding:
    written = sorted(written, key=lambda pair: pair[1].path)
    action = written[0][0]
    paths = tuple(dict.fromkeys(version.path for _, version in written))
    roots = some(f"${{{root}}}" for root in sorted({root for _, version in written for root in version.embeds}))
    verb = "contains" if len(paths) == 1 else "contain"
    evidence = [f"{short(version.path)} was first written by {_named(writer)}" for writer, version in written[:_LISTED]]
    if later := sorted(inheritors - set(paths)):
        evidence.append(f"the path goes on into {some(later)}")
    return Finding(
        kind="embedded-path",
        severity="note",
        paths=paths,
        message=f"{some(paths)} {verb} the absolute path of {roots}, first written by {_named(action)}",
        fix=cure,
        evidence=tuple(evidence if len(paths) > 1 else evidence[1:]),
        producers=tuple(dict.fromkeys(writer.id for writer, _ in written)),
        key=f"{action.kind} {_owner(action)}",
    )


def _owner(action: Action) -> str:
    """What actions are grouped by: their target, or for a makefile's compiles the makefile."""
    return action.target or (action.kind == "compile" and action.plan) or action.id


def _named(action: Action) -> str:
    return f"the {action.kind} action {short(action.id)}" + (f" of target {action.target}" if action.target else "")
