"""Finds tools that were replaced between builds, so that the present outputs come from two versions of them."""

import posixpath
from collections.abc import Iterator

from launcher.abi.file_kinds import is_compiler, tool_name
from launcher.analysis.findings import Finding
from launcher.analysis.toolchains.links import Links
from launcher.analysis.wording import short, some
from launcher.log.records import Action, Version
from launcher.tools.wrappers import WRAPPERS

# They start tools or move files, and leave no mark on an output.
_PLUMBING = """
    basename bash busybox cat chmod cmake cmp config.status cp dash dirname echo false git gmake install libtool ln make
    mkdir mv ninja printf rm sh sleep test touch true uname
"""
_IGNORED = frozenset((*_PLUMBING.split(), *WRAPPERS))

_Runs = dict[Version, list[Action]]  # the actions that ran each version


def changed_tools(links: Links) -> Iterator[Finding]:
    """One finding for each set of outputs, since a compiler is several programs that change together."""
    reported: set[str] = set()
    for runs in (*_by_command(links), *_by_path(links)):
        now = max(runs, key=lambda version: max(action.end for action in runs[version]))
        since = min(action.start for action in runs[now])
        stale = {
            version: left
            for version, actions in runs.items()
            if version.sha256 != now.sha256 and max(action.start for action in actions) <= since
            if (left := [action for action in actions if not _is_rebuilt_for(links, action, version)])
        }
        if (ids := {action.id for actions in stale.values() for action in actions}) - reported:
            reported |= ids
            yield _finding(links, now, runs[now], stale)


def _by_path(links: Links) -> Iterator[_Runs]:
    """The runs of each path that held several programs, unless the build makes it."""
    several = {path for path, versions in links.tools.items() if len(versions) > 1}
    changed = {path for path in several if posixpath.basename(path) not in _IGNORED}
    if not changed:
        return
    changed -= _made(links)
    found: dict[tuple[str, str], _Runs] = {}
    for action in _producing(links):
        for path in changed.intersection(action.executed):
            if version := links.tool(action, path):
                runs = found.setdefault((path, _host(links, action)), {})
                runs.setdefault(links.tools[path][version.sha256], []).append(action)
    yield from found.values()


def _by_command(links: Links) -> Iterator[_Runs]:
    """The runs of each compiler name that led to several programs, as when a symlink is changed."""
    if sum(len(versions) for path, versions in links.tools.items() if is_compiler(path)) < 2:
        return
    found: dict[tuple[str, ...], _Runs] = {}
    for action in _producing(links):
        path = next(filter(is_compiler, action.executed), None) if action.kind in ("compile", "link") else None
        if path and (version := links.tool(action, path)):
            name, place = tool_name(action)
            if is_compiler(name) and _is_reached_directly(action, path):
                runs = found.setdefault((name, place, _host(links, action)), {})
                runs.setdefault(links.tools[path][version.sha256], []).append(action)
    several = [runs for runs in found.values() if len(runs) > 1]
    made = _made(links) if several else set()
    yield from (runs for runs in several if made.isdisjoint(version.path for version in runs))


def _is_reached_directly(action: Action, path: str) -> bool:
    """Whether the command led to this program by symlinks alone. A script may choose a compiler for each source."""
    before = action.executed[: action.executed.index(path)]
    return len(action.commands) == 1 and all(posixpath.basename(other) in _IGNORED for other in before)


def _producing(links: Links) -> Iterator[Action]:
    return (action for action in links.log.actions if action.outputs and not action.exit)


def _made(links: Links) -> set[str]:
    made = {output.path for action in links.log.actions for output in action.outputs}
    return made.union(*(rule.outputs for plan in links.log.plans.values() for rule in plan.rules))


def _host(links: Links, action: Action) -> str:
    """The host that ran an action, or nothing for a local build, whose container has a new name each time."""
    return "" if links.log.header.role == "build" else action.host


def _is_rebuilt_for(links: Links, action: Action, tool: Version) -> bool:
    """Whether the build tool knows of the change, and has only not been asked for this output yet."""
    return tool.path in links.declared_inputs.get((action.plan, action.rule), ())


def _finding(links: Links, now: Version, fresh: list[Action], stale: _Runs) -> Finding:
    def named(version: Version) -> str:
        said = links.fact(version).version
        return f"{short(version.path)} ({f'{said}; ' * bool(said)}sha256 {(version.sha256 or '')[:12]})"

    def outputs(actions: list[Action]) -> list[str]:
        return sorted(action.outputs[0].path for action in actions)

    old = [action for actions in stale.values() for action in actions]
    return Finding(
        kind="changed-tool",
        severity="warning",
        paths=tuple(dict.fromkeys((now.path, *(version.path for version in stale), *outputs(old)))),
        message=f"a tool changed between builds: {named(next(iter(stale)))} made {some(outputs(old))}, "
        f"and then {named(now)} made {some(outputs(fresh))}",
        fix=f"delete {some(outputs(old))} and build again, or build from clean",
        evidence=tuple(f"{named(version)} made {some(outputs(actions))}" for version, actions in stale.items())[1:],
        producers=tuple(action.id for action in old),
    )
