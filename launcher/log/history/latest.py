"""The present state of a build directory: what its logs, taken together, say about the files that are there now."""

from msgspec.structs import replace

from launcher.log.plan_uses import distinct, renumbered
from launcher.log.records import Action, Log

EARLIER_CUT = "the log of an earlier build was cut short"


class Fold:
    """Joins logs, oldest first, keeping the latest action of each id and the newest version of each plan.

    Folding some neighbours beforehand gives the same actions, which is what lets old logs be pruned.
    """

    def __init__(self) -> None:
        self._log: Log | None = None
        self._latest: dict[str, tuple[Action, int]] = {}  # with the number of its log
        self._gaps: list[list[str]] = []  # of each log

    def add(self, log: Log) -> None:
        for action in log.actions:
            # By the time of its end, since two builds may have run at once.
            if action.id not in self._latest:
                self._latest[action.id] = action, len(self._gaps)
            elif action.end >= (before := self._latest[action.id][0]).end:
                self._latest[action.id] = _with_created(action, before), len(self._gaps)
        earlier = self._log or Log(header=log.header)
        if earlier.truncated:
            self._gaps[-1].append(EARLIER_CUT)
        self._gaps.append(list(log.gaps))
        uses = earlier.uses
        for name in earlier.plans.keys() & log.plans.keys():
            uses = renumbered(uses, earlier.plans[name], log.plans[name])
        self._log = replace(
            log,
            actions=[],
            plans=earlier.plans | log.plans,
            uses=distinct(uses + log.uses),
            facts=earlier.facts | log.facts,
            verdicts=earlier.verdicts + log.verdicts,
        )

    def result(self) -> Log | None:
        if self._log is None:
            return None
        # What a log missed may have replaced any action up to its own. Once all those have run again, it is forgiven.
        oldest = min((number for _, number in self._latest.values()), default=0)
        gaps = dict.fromkeys(gap for gaps in self._gaps[oldest:] for gap in gaps)
        actions = sorted((action for action, _ in self._latest.values()), key=lambda action: action.end)
        runs = {(action.id, action.end) for action in actions} if self._log.verdicts else ()
        verdicts = [verdict for verdict in self._log.verdicts if (verdict.action, verdict.end) in runs]
        return replace(self._log, actions=actions, gaps=list(gaps), verdicts=verdicts)


def _with_created(action: Action, earlier: Action) -> Action:
    """A file that a rule once created is still its own after it has overwritten it."""
    if not earlier.created:
        return action
    created = {*earlier.created, *action.created}
    return replace(action, created=tuple(one.path for one in action.outputs if one.path in created))


def without_departed(log: Log) -> Log:
    """Drop each action whose rule has left its plan, and with it the builds nested in it.

    A nested job outlives a rerun of its parent, since the inner build may have found it up to date.
    """
    rules = {name: {rule.id for rule in plan.rules} for name, plan in log.plans.items()}
    children: dict[str | None, list[str]] = {}
    leaving = []
    for action in log.actions:
        children.setdefault(action.parent, []).append(action.id)
        if action.rule is not None and action.plan in rules and action.rule not in rules[action.plan]:
            leaving.append(action.id)
    for parent in leaving:
        leaving += children.pop(parent, ())
    departed = set(leaving)
    actions = [action for action in log.actions if action.id not in departed]
    uses = [use for use in log.uses if use.parent not in departed]
    unused = {use.plan for use in log.uses} - {use.plan for use in uses} - {action.plan for action in actions}
    plans = {name: plan for name, plan in log.plans.items() if name not in unused}
    return replace(log, actions=actions, uses=uses, plans=plans)
