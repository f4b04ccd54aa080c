"""Small logs written by hand, for the cases of `check` that would be slow or unsure to provoke in a real build."""

from msgspec.structs import replace

from launcher.analysis.check import check
from launcher.log.records import Action, Command, Header, Log, Plan, PlanUse, Rule, Target, Version

HEADER = Header(roots={"SOURCE": "/project", "BUILD": "/build"})
_PATH_FIELDS = (
    *("missing", "probed", "listed", "executed", "appended", "removed", "erased", "locks", "unchanged", "depends"),
    *("made_directories", "new_directories"),
)


def path(name):
    """`src/x` is in the source tree, `/x` outside both, and any other in the build tree."""
    if name.startswith(("/", "$")):
        return name
    return "${SOURCE}/" + name.removeprefix("src/") if name.startswith("src/") else "${BUILD}/" + name


def paths(names):
    return tuple(map(path, names.split()))


class Sketch:
    """One plan and its actions. Names of rules and of files are given as words in one string."""

    def __init__(self, system="make", name="top", parent=None):
        self.system, self.name, self.parent = system, name, parent
        self.rules, self.targets, self.actions, self.nested, self.runs = [], [], [], [], []

    def index(self, name):
        return [rule.id for rule in self.rules].index(name)

    def rule(self, name, after="", outputs=None, inputs="", run=True, in_all=True, rule=None, **action):
        """By default a rule declares the file of its own name, and runs."""
        outputs = name if outputs is None else outputs
        before = tuple(map(self.index, after.split()))
        declared = (*paths(inputs), *(output for index in before for output in self.rules[index].outputs))
        more = {"goal": name, "location": f"Makefile:{len(self.rules) + 1}", "in_all": in_all} | (rule or {})
        self.rules.append(Rule(name, paths(outputs), declared, before, **more))
        if run:
            self.actions.append(self.action(name, outputs, target=self.rules[-1].target, **action))
        return self

    def action(self, name, outputs="", reads="", writes="", command="tool", kind="custom", **more):
        more = {key: paths(value) if key in _PATH_FIELDS else value for key, value in more.items()}
        written = () if more.get("exit") else (*paths(outputs), *paths(writes), *more.get("appended", ()))
        return Action(
            id=f"{self.name}/{name}" if self.parent else name,
            kind=kind,
            commands=(Command(("/bin/sh", "-c", command), "${BUILD}"),),
            inputs=[Version(file, "0" * 64) for file in (*paths(reads), *more.get("executed", ()))],
            outputs=tuple(Version(file, "1" * 64) for file in written),
            **{"plan": self.name, "rule": name, "parent": self.parent} | more,
        )

    def planless(self, name, **action):
        self.actions.append(self.action(name, plan=None, rule=None, **action))
        return self

    def target(self, name, depends="", type="UTILITY", **settings):
        """A CMake target with one rule, whose output is NAME.out."""
        self.rule(
            name,
            depends,
            **{"outputs": f"{name}.out", "rule": {"target": name, "direct": True, "location": None}} | settings,
        )
        last = len(self.rules) - 1
        self.targets.append(Target(name, type, f"CMakeLists.txt:{last + 1}", tuple(depends.split()), (last,), last))
        return self

    def inside(self, step, system="make", name=None):
        """The build that one rule of this one runs."""
        parent = f"{self.name}/{step}" if self.parent else step
        self.nested.append(Sketch(system, name or f"{step}-plan", parent))
        return self.nested[-1]

    def ask(self, goals):
        """One run of the build tool. Without any, it was run once on `all`."""
        self.runs.append(tuple(map(self.index, goals.split())))
        return self

    def log(self, **fields):
        runs = self.runs or [tuple(index for index, rule in enumerate(self.rules) if rule.in_all)]
        plan = Plan(self.name, self.system, "${BUILD}", tuple(self.rules), tuple(self.targets))
        uses = [PlanUse(self.name, goals, self.parent) for goals in runs]
        log = Log(header=HEADER, actions=list(self.actions), plans={self.name: plan}, uses=uses)
        for inner in map(Sketch.log, self.nested):
            log.actions += inner.actions
            log.plans |= inner.plans
            log.uses += inner.uses
        return replace(log, **fields)

    def faults(self, **fields):
        """The kind of each error and warning, with the first line of its fix."""
        found = check(self.log(**fields)).findings
        return [(one.kind, one.fix.partition("\n")[0]) for one in found if one.severity != "note"]

    def notes(self):
        return [(one.kind, *one.paths) for one in check(self.log()).findings if one.severity == "note"]
