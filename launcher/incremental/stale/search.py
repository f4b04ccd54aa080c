"""Finds the stale outputs of a build directory, from its logs and the disk, and those that are about to be."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cache, cached_property
from typing import NamedTuple

from launcher.incremental.settings import Skipped
from launcher.incremental.stale.changes import Change, Comparison
from launcher.incremental.stale.hand_edits import HandEdits
from launcher.incremental.stale.history import RuleHistory
from launcher.incremental.stale.ignored import Ignored
from launcher.incremental.stale.snapshot import Snapshot
from launcher.incremental.watch_list import WatchEntries, build_file, undeclared_records
from launcher.log.records import Action, Log
from launcher.log.roots import BUILD, is_under_root
from launcher.log.sets.intersect import PathFilter, Unlisted


class Stale(NamedTuple):
    """A rule that must run again."""

    action: Action
    outputs: tuple[str, ...]
    changes: list[Change]  # those that the build tool does not see
    runs_anyway: bool = False  # for one that it does see, as far as the logs tell
    edited: str | None = None  # a file that someone has changed, and that running the rule would overwrite
    may_be_remade: bool = False  # that file is newer than the changes, so a plain build may have written it


class StaleSearch:
    """`unfinished` are the normalized paths that a failed or killed action has left, whether or not a log has it."""

    def __init__(self, log: Log, unfinished: Collection[str] = ()) -> None:
        self.history = history = RuleHistory(log)
        self.disk = Snapshot(log.roots)
        self._ignored = Ignored(log.roots, log.header.shared, Skipped(log.roots.directories[BUILD]))
        self._comparison = Comparison(history, self.disk, self._ignored)
        self._unfinished = unfinished
        self.edits = HandEdits(history, self.disk, self._comparison.matters)
        self.changes = {action.id: found for action in history.current if (found := self._changes(action))}
        self._pass_over_intermediates()
        self._pass_on_to_parents()

    @cached_property
    def stale(self) -> list[Stale]:
        """Now, before any rule has run."""
        actions = map(self.history.by_id.__getitem__, self.changes)
        return [found for action in actions if (found := self._judge(action, self.changes[action.id]))]

    def _changes(self, action: Action) -> list[Change]:
        targets = self.history.targets(action)
        if targets and not action.tolerant and (action.exit or any(path in self._unfinished for path in targets)):
            return [Change("failed", targets[0])] if self._is_as_failure_left(action, targets) else []
        return self._comparison.changes(action)

    def _is_as_failure_left(self, action: Action, targets: tuple[str, ...]) -> bool:
        if any(path in self._unfinished for path in targets):
            return True
        left = {output.path: output for output in action.outputs}
        return all(self.disk.mtime(path) in (0, path in left and left[path].mtime_ns) for path in targets)

    def _pass_over_intermediates(self) -> None:
        """Make deletes an intermediate file, and makes it again only for a rule that is out of date."""
        history = self.history
        pending = [action for action in map(history.by_id.__getitem__, self.changes) if self._is_deleted(action)]
        users = defaultdict(list)
        for action in filter(history.targets, history.current) if pending else ():
            for path in history.declared_inputs(action):
                users[path].append(action)
        for action in pending:
            known = history.known_inputs(action)
            hidden = [one for one in self.changes[action.id] if one.how != "failed" and one.path not in known]
            for user in (user for path in history.targets(action) for user in users[path]):
                if new := [change for change in hidden if change not in self.changes.get(user.id, ())]:
                    self.changes[user.id] = [*self.changes.get(user.id, ()), *new]
                    pending += filter(self._is_deleted, [user])

    def _is_deleted(self, action: Action) -> bool:
        targets = self.history.targets(action)
        return bool(targets) and self.history.plan(action).system == "make" and not self.disk.status(targets[0])

    def _pass_on_to_parents(self) -> None:
        """A nested build can only be brought up to date by the step that runs it."""
        for name, changes in list(self.changes.items()):
            for parent in self.history.ancestors(self.history.by_id[name]):
                later = [one for one in changes if one.how != "failed" and self.disk.changed_at(one.path) > parent.end]
                if later and self.history.targets(parent):
                    self.changes[parent.id] = list(dict.fromkeys([*self.changes.get(parent.id, ()), *later]))

    def _judge(self, action: Action, changes: list[Change]) -> Stale | None:
        history, disk = self.history, self.disk
        targets = history.targets(action)
        if not targets or not disk.status(targets[0]) or self.is_skipped(action):
            return None
        newer = self._newer_inputs(action)
        if not (hidden := [change for change in changes if change.path not in newer or change.how == "pending"]):
            is_in_doubt = self._has_old_plan(action) and not self.edits.own(action)
            return Stale(action, targets, changes, runs_anyway=True) if is_in_doubt else None
        if hidden[0].how == "failed":
            # Ninja's log has only what succeeded, so what made the rule run nearly always still stands.
            return Stale(action, targets, hidden, bool(newer) or "ninja" in history.plan(action).system)
        edited, is_newer = self.edits.own(action), self._is_written_since(action, hidden)
        if is_newer and not edited:
            return None
        # Make includes a depfile only once it exists, so the plan of a clean build does not know of it.
        if history.plan(action).system == "make" and action.depfile:
            made = disk.mtime(targets[0])
            newer.update(it.path for it in hidden if self._may_be_listed(action, it) and disk.mtime(it.path) > made)
        if not newer:
            edited = edited or self.edits.downstream(action)
        return Stale(action, targets, hidden, bool(newer), edited, is_newer)

    @cached_property
    def _build_files(self) -> dict[str, set[str]]:
        """By plan. CMake's own files are left out, as it rewrites them for many a reason."""
        plans = (plan for plan in self.history.log.plans.values() if not plan.system.startswith("cmake"))
        return {plan.id: {build_file(rule.location) for rule in plan.rules if rule.location} for plan in plans}

    @cached_property
    def old_plans(self) -> set[str]:
        """Those whose files have been edited since they were logged, so that their edges cannot be trusted."""
        ends = {action.plan: action.end for action in self.history.log.actions}
        files = ((plan, path) for plan, paths in self._build_files.items() if plan in ends for path in paths)
        return {plan for plan, path in files if self.disk.mtime(path) > ends[plan] * 1e9}

    def _has_old_plan(self, action: Action) -> bool:
        return any(step.plan in self.old_plans for step in (action, *self.history.ancestors(action)))

    def is_skipped(self, action: Action) -> bool:
        return any(map(self._ignored.is_skipped, self.history.targets(action)))

    def _may_be_listed(self, action: Action, change: Change) -> bool:
        return change.how == "changed" and (change.path in action.depends or not action.depends)

    def _newer_inputs(self, action: Action) -> set[str]:
        """The known inputs that the build tool takes for changed. Ninja's `restat` lets an output stay the older."""
        history, mtime = self.history, self.disk.mtime
        made = mtime(history.targets(action)[0])
        if "ninja" in history.plan(action).system:
            made = max(made, int(action.start * 1e9))
        known = history.known_inputs(action)
        return {path for path in known if mtime(path) > made or not (mtime(path) or path in history.generated)}

    def _is_written_since(self, action: Action, changes: list[Change]) -> bool:
        """Whether something other than an action has written a rule's output since the last of the changes."""
        output = self.history.targets(action)[0]
        made, writer = self.disk.mtime(output) / 1e9, self.history.writer(output) or action
        if made <= max(action.end, writer.end):
            return False
        return not any(it.how == "pending" or self.disk.changed_at(it.path) > made for it in changes)

    # What follows from the rules that are going to run

    def about_to_be_stale(
        self, runs: Callable[[Action], bool], also: Iterable[Action], is_due: Callable[[Action], bool] = lambda _: True
    ) -> list[Stale]:
        """The rules that use, unknown to the build tool, what the wanted rules (`runs`) are going to change.

        `also` are rules that will give other bytes though nothing that they used has changed. `is_due` can deny that
        the build tool finds a rule out of date."""
        if not self.followed:
            return []
        history = self.history
        blocked = {stale.action.id for stale in self.stale if stale.edited and not stale.runs_anyway}
        changed = [*map(history.by_id.__getitem__, self.changes), *filter(self._has_newer_trigger, self.upstream)]
        starts = [*(it for it in changed if self._is_out_of_date(it) and is_due(it)), *also]
        starts += [stale.action for stale in self.stale]
        pending = list({action.id: action for action in starts if runs(action) and action.id not in blocked}.values())
        reached, found = {action.id for action in pending}, dict[str, list[Change]]()
        for producer in pending:
            for path in self._products(producer):
                for reader in self._readers.get(path, ()):
                    if reader is producer or history.is_before(reader, producer) or not runs(reader):
                        continue
                    if path in self.followed.get(reader.id, ()):
                        found.setdefault(reader.id, []).append(Change("pending", path))
                    if reader.id not in reached and reader.id not in blocked:
                        reached.add(reader.id)
                        pending.append(reader)
        for name, changes in list(found.items()):
            for parent in history.ancestors(history.by_id[name]):
                found.setdefault(parent.id, changes)
        remade = {path for producer in pending for path in history.targets(producer)}
        return [
            stale._replace(runs_anyway=stale.runs_anyway or self._follows_in_make(stale.action, remade))
            for name in found
            if (stale := self._judge(history.by_id[name], found[name]))
        ]

    def _follows_in_make(self, action: Action, remade: set[str]) -> bool:
        """Whether make has a reason of its own, as where libtool's `.lo` stands for the objects that a link reads."""
        return self.history.plan(action).system == "make" and not remade.isdisjoint(self._declared(action.id))

    def _is_out_of_date(self, action: Action) -> bool:
        """To the build tool. A plain build may have run the rule since its record was made."""
        targets = self.history.targets(action)
        return not targets or not all(map(self.disk.status, targets)) or bool(self._newer_inputs(action))

    def _has_newer_trigger(self, action: Action) -> bool:
        """Whether a declared input that it never opened has changed, as a file of flags does with the command."""
        unread = self.history.declared_inputs(action).difference(version.path for version in action.inputs)
        return any(self.disk.mtime(path) > action.end * 1e9 for path in unread if path not in self.history.generated)

    def _products(self, action: Action) -> list[str]:
        return [output.path for output in action.outputs if self.history.writer(output.path) is action]

    @cached_property
    def _undeclared(self) -> dict[str, set[str]]:
        """By action: its inputs, and for a step those of its nested build, whose change will not make it run."""
        history, unlisted = self.history, Unlisted(self._comparison.matters)
        found: dict[str, set[str]] = defaultdict(set)
        for action in history.current:
            steps = [step for step in (action, *history.ancestors(action)) if history.targets(step)]
            for step in steps:
                if step is action and history.heeds_depfile(action):
                    paths = set(unlisted.of(action))
                else:
                    paths = {version.path for version in action.inputs if self._comparison.matters(version.path)}
                own = (output.path for output in action.outputs)
                found[step.id] |= paths.difference(self._declared(step.id), own)
        return found

    @cached_property
    def _declared(self) -> Callable[[str], set[str]]:
        return cache(lambda name: self.history.declared_inputs(self.history.by_id[name]))

    @cached_property
    def followed(self) -> dict[str, set[str]]:
        """By action: the generated inputs whose remaking will not make it run in the same build."""
        history, found = self.history, dict[str, set[str]]()
        path_filters = {"make": PathFilter(history.written.keys()), "ninja": PathFilter(self._side_effects)}
        for action in filter(history.targets, history.current):
            paths = {path for path in self._undeclared[action.id] if path in history.written}
            path_filter = path_filters[history.plan(action).system.removeprefix("cmake-")]
            known = path_filter.paths(action.depends) | path_filter.paths(self._declared(action.id))
            paths.update(path for path in known if not self._is_awaited(action, path))
            if paths := {path for path in paths if self._is_followed(action, path)}:
                found[action.id] = paths
        return found

    @cached_property
    def _side_effects(self) -> set[str]:
        """The generated files that neither their writer's rule nor a step around it declares."""
        history, found = self.history, set()
        for path, (writer, _) in history.written.items():
            rules = map(history.rule, (writer, *history.ancestors(writer)))
            if not any(path in rule.outputs for rule in rules if rule):
                found.add(path)
        return found

    def _is_awaited(self, reader: Action, path: str) -> bool:
        """Whether the build tool looks at a known input only once it is made. Ninja looks at all before it starts, and
        again at those that a rule declares. Each run of make looks at a file once."""
        history, writer = self.history, self.history.written[path][0]
        if history.is_family(reader, writer):
            return True
        system = history.plan(reader).system
        if system == "make" and self._has_old_plan(reader):
            return False
        if system == "make" and reader.plan == writer.plan:
            return path not in self._side_effects or path in history.declared
        return "ninja" not in system and history.is_before(writer, reader)

    def _is_followed(self, reader: Action, path: str) -> bool:
        history, writer = self.history, self.history.written[path][0]
        if (
            not self._comparison.matters(path)
            or writer is reader
            or any(it is reader for it in history.ancestors(writer))
        ):
            return False
        return not history.is_before(reader, writer)

    @cached_property
    def upstream(self) -> list[Action]:
        """The producers of the followed files, and all that those are made from."""
        history = self.history
        paths = set[str]().union(*self.followed.values())
        found = {writer.id: writer for path in paths if (writer := history.writer(path))}
        pending = list(found.values())
        for action in pending:
            for path in {version.path for version in action.inputs} | self._declared(action.id):
                if (writer := history.writer(path)) and writer.id not in found:
                    found[writer.id] = writer
                    pending.append(writer)
        return pending

    @cached_property
    def _readers(self) -> dict[str, list[Action]]:
        """Of each generated file, among the actions through which a change can reach a followed one."""
        readers = defaultdict(list)
        for action in {
            it.id: it for it in (*self.upstream, *map(self.history.by_id.__getitem__, self.followed))
        }.values():
            read = {version.path for version in action.inputs} | self.followed.get(action.id, set())
            for path in read & self.history.written.keys():
                readers[path].append(action)
        return readers

    @property
    def is_settled(self) -> bool:
        """Whether no later build needs inkdry's help while the disk stays as it is."""
        if any(not stale.may_be_remade for stale in self.stale):
            return False
        return not self.about_to_be_stale(lambda _: True, ())

    # The watch list

    def watch_list(self) -> WatchEntries:
        """The disk as it is now."""
        disk, comparison, expand = self.disk, self._comparison, self.history.roots.expand
        part = WatchEntries(disk.began_ns)
        undeclared = set[str]().union(*self._undeclared.values(), *self.followed.values())
        strict = undeclared.union(comparison.modules.values())
        for action in self.upstream:
            strict.update((version.path for version in action.inputs), self._declared(action.id))
        read = {version.path for version in comparison.versions}
        for path in filter(comparison.matters, read | strict):
            if status := disk.status(path):
                is_generated = path in self.history.generated
                part.file(expand(path), status.st_size, status.st_mtime_ns, path not in strict, is_generated)
            elif path not in self.history.generated or path in strict:
                part.missing(expand(path))
        for path in comparison.missing | comparison.probed:
            if not disk.status(path):
                part.missing(expand(path))
            elif path in comparison.probed:
                part.present(expand(path))
        for path in set[str]().union(*self._build_files.values()):
            part.as_it_is(expand(path))
        part.flags += ["S"] * bool(self.old_plans)
        for path in comparison.walked:
            if status := disk.status(path):
                part.unchanged_since(expand(path), status.st_ctime_ns)
        for path in {path for action in self.history.current for path in action.links}:
            if comparison.matters(path) and (text := disk.link(path)):
                part.link(expand(path), text)
        part.flags += undeclared_records(path for path in undeclared if is_under_root(path))
        generated = self.history.written.keys() if len(self.history.log.plans) > 1 else self._side_effects
        part.flags += undeclared_records(f"={path}" for path in read.intersection(generated))
        return part
