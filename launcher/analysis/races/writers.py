"""Works out who writes each file: the rules that declare it, and the actions that were seen to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property

from msgspec import Struct

from launcher.analysis.races.order import Relation, RuleOrder
from launcher.log.records import Action, Header
from launcher.race_model import Touch, is_exempt
from launcher.tools.shared_files import SharedFiles

TREES = ("${SOURCE}/", "${BUILD}/")
_EMPTY = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"  # the SHA-256 of no bytes
_KERNELS = ("/dev/", "/proc/", "/sys/")


class Writer(Struct, frozen=True):
    """One recipe that writes a file."""

    nodes: Sequence[int]  # its copies. Whoever is after any of them finds the file finished.
    declared: bool
    action: Action | None = None  # a run of it, if the log has one
    wrote: bool = False  # that run was seen to write or delete the file
    erases: bool = False  # it only deletes
    appends: bool = False  # it only appends, to a file that no rule declares
    transient: bool = False  # the file is gone when it ends
    nominal: bool = False  # it declares the file, and passed without making it: a target that lacks only `.PHONY`
    empty: bool = False  # it leaves empty a file that no rule declares, as `touch` does
    mode: int | None = None  # that it gives the file, if that is all that it changes

    @property
    def touch(self) -> Touch:
        locks = self.action.locks if self.action else ()
        if self.erases or self.appends:
            return Touch("delete" if self.erases else "append", locks)
        return Touch("touch" if self.empty else "write", locks, mode=self.mode)

    @property
    def is_passing(self) -> bool:
        """Whether it leaves no file that is its own."""
        return self.erases or self.transient or self.appends

    def updates(self, path: str) -> bool:
        """Whether it builds on what the file held, so that two such writers both have their way if they take turns."""
        if self.action is None or self.erases or self.transient or self.declared:
            return False
        return any(version.path == path for version in self.action.inputs)

    def makes(self, path: str) -> bool:
        """Whether it brings the file into being, and leaves it there."""
        return not (self.erases or self.transient or self.updates(path))


class Writers:
    """The writers of every file, outside the roots too.

    What is shared by design is slow to tell, and most files are never asked about. So `paths` and `by_directory` still
    have those files: ask `is_shared` before judging one.
    """

    def __init__(self, order: RuleOrder, header: Header) -> None:
        self._order = order
        caches = cache(lambda: SharedFiles(header.shared))  # slow to compile, and a small rebuild may not ask
        self.is_shared = cache(lambda path: is_exempt(declared=path in self.declared, cache=path in caches()))
        self.declared: dict[str, list[int]] = defaultdict(list)
        self._seen: dict[str, dict[int, str]] = defaultdict(dict)
        self._known: dict[str, list[Writer]] = {}
        for node, rule in enumerate(order.rules):
            for path in () if rule.phony else rule.outputs:
                self.declared[path].append(node)
        self.of_several = {path for path, nodes in self.declared.items() if nodes[0] != nodes[-1]}
        for node, action in order.actions.items():
            # What a compile writes outside the trees is some cache's, wherever the user has put that.
            anywhere = action.kind != "compile" and "engine" not in action.notes
            for path, manner in _writes(action).items():
                if path.startswith(TREES) or path in self.declared or (anywhere and not path.startswith(_KERNELS)):
                    self._add(node, path, manner)
        self.paths = {*self.declared, *self._seen}

    def _add(self, node: int, path: str, manner: str) -> None:
        declaring, seen = self.declared.get(path), self._seen[path]
        if seen or (declaring and declaring[0] != node):
            self.of_several.add(path)
        seen[node] = manner

    @cached_property
    def by_directory(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        depfiles = {action.depfile for action in self._order.actions.values()}
        for path in self.paths - depfiles:
            found[path.rpartition("/")[0]].append(path)
        return dict(found)

    def sole(self, path: str) -> int | None:
        """The one rule that declares a file and that alone writes it, as holds for nearly all."""
        nodes = self.declared.get(path, ())
        return nodes[0] if nodes and path not in self.of_several else None

    def precede(self, path: str, node: int) -> bool:
        """Whether all that write a file come before a rule, or need not."""
        order, producer = self._order, self.sole(path)
        if (producer is not None and order.graph.before(producer, node)) or self.is_shared(path):
            return True
        return all(order.best(writer.nodes, node) == Relation.BEFORE for writer in self.of(path))

    def wrote(self, node: int, path: str) -> bool:
        return node in self._seen.get(path, ())

    def replaced(self, node: int, path: str) -> bool:
        """Whether an action wrote or deleted a file, other than by appending to it."""
        return self._seen.get(path, {}).get(node, "appended") != "appended"

    def is_cleared_first(self, node: int) -> bool:
        """Whether another rule always runs before this one and deletes its output, as `make check` does with logs."""
        order = self._order
        return any(
            writer.erases and order.best(writer.nodes, node) <= Relation.FAMILY and order.always_runs(writer.nodes[0])
            for path in order.rules[node].outputs
            for writer in self.of(path)
        )

    def of(self, path: str) -> list[Writer]:
        """The writers of a file. The one that declares it, if any, comes first."""
        if path not in self._known:
            self._known[path] = self._gather(path)
        return self._known[path]

    def _gather(self, path: str) -> list[Writer]:
        order, seen = self._order, self._seen.get(path, {})
        nodes = self._declaring(path)
        leading = order.leading(nodes)
        again = [node for node in seen if node in nodes and node not in leading and self._writes_again(node, leading)]
        ran = sorted((node for node in nodes if node in order.actions), key=lambda node: node not in seen)
        found = [Writer(nodes, True)] if nodes else []
        if ran:
            nominal = ran[0] not in seen and order.leaves_unmade(ran[0], path)
            found = [Writer(nodes, True, order.actions[ran[0]], ran[0] in seen, nominal=nominal)]
        found += [Writer((node,), False, order.actions[node], True) for node in again]
        # A rule whose declared output changed while its nested build ran may be taken for a writer.
        outer = {parent for node in seen for parent in order.with_parents(node)[1:]}
        outer.intersection_update(self.declared.get(path, ()))
        others = {tuple(order.copies(node)): node for node in seen if node not in nodes and node not in outer}
        for copies, node in others.items():
            erases, appends = seen[node] == "erased", seen[node] == "appended" and not nodes
            action, transient = order.actions[node], seen[node] == "removed"
            empty, mode = not nodes and seen[node] == "emptied", mode_set_by(action, path)
            found.append(Writer(copies, False, action, True, erases, appends, transient, empty=empty, mode=mode))
        return found

    def _writes_again(self, node: int, leading: list[int]) -> bool:
        """Whether a copy wrote although another had finished before it, which makes it a writer in its own right.

        One that ran before the others did so under an older plan, in which it did not wait for them.
        """
        order = self._order
        ends = [order.actions[other].end for other in leading if other in order.actions]
        return len(order.copies(node)) > 1 and order.actions[node].start >= min(ends, default=0.0)

    def _declaring(self, path: str) -> list[int]:
        """The rules that declare a file, and those that are the same recipe under another of its targets."""
        order, seen = self._order, self._seen.get(path, {})
        nodes = self.declared.get(path, [])
        # A makefile has all its rules in every sub-make, whatever the goal.
        nodes = [node for node in nodes if order.wanted(node) or node in order.actions] or nodes
        # A rule that declares what its nested build declares too only stands for that rule.
        outer = {parent for node in nodes for parent in order.with_parents(node)[1:]}
        nodes = [node for node in nodes if node not in outer]
        nodes = list(dict.fromkeys(real for node in nodes for real in self._behind(node, seen)))
        recipes = {
            (order.build_of[node], order.rules[node].location, order.rules[node].inputs)
            for node in nodes
            if order.build_of[node].plan.system == "make" and order.rules[node].location
        }
        return nodes + [
            node
            for node in seen
            if node not in nodes
            and (order.build_of[node], order.rules[node].location, order.rules[node].inputs) in recipes
        ]

    def _behind(self, node: int, seen: Iterable[int]) -> Sequence[int]:
        """The rule that was seen to write a byproduct, which CMake's Makefiles give only to a whole target."""
        order, rule = self._order, self._order.rules[node]
        if not (order.build_of[node].is_cmake and rule.id.endswith("/byproducts")):
            return [node]
        copies = (copy for writer in seen for copy in order.copies(writer))
        return [copy for copy in copies if order.rules[copy].target == rule.target][:1] or [node]


def mode_set_by(action: Action, path: str) -> int | None:
    """Return the mode that an action gave a file, unless it also wrote the file's bytes."""
    if path not in action.set_modes:
        return None
    return next((one.mode for one in (*action.outputs, *action.inputs) if one.path == path), None)


def _writes(action: Action) -> dict[str, str]:
    """Each path that an action changed or tried to change, with the kind of change."""
    changed = (output for output in action.outputs if output.path not in action.unchanged)
    found = {output.path: "emptied" if output.sha256 == _EMPTY else "wrote" for output in changed}
    for path in action.erased:
        found.setdefault(path, "erased")
    for path in action.removed:
        found.setdefault(path, "removed")
    for hold in action.holds:
        if hold.access == "write" and hold.outcome == "refused" and hold.path not in action.directories:
            found.setdefault(hold.path, "wrote")
    for path in action.made_links:
        found[path] = "wrote"
    for path in action.appended:
        found[path] = "appended"
    return found
