"""Works out the present state of a build directory: the latest action of each rule that can still run."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import chain

from msgspec.structs import replace

from launcher.log.plan_uses import distinct, renumbered, united
from launcher.log.records import Action, Log, Plan, PlanUse

EARLIER_CUT = "the log of an earlier build was cut short"

_BUILD_TOOL = re.compile(r"(?:make|ninja|samu)[^/]*$")


class LatestActions:
    """Joins logs, oldest first, keeping the latest action of each id and the newest version of each plan.

    Folding some neighbours beforehand gives the same actions, which is what lets old logs be pruned.
    """

    def __init__(self) -> None:
        self._log: Log | None = None
        self._latest: dict[str, tuple[Action, int]] = {}  # with the number of its log
        self._gaps: list[list[str]] = []  # of each log
        self._newest_plans: set[str] = set()

    def add(self, log: Log) -> None:
        edited: dict[str | None, Action] = {}
        for action in log.actions:
            # By the time of its end, since two builds may have run at once.
            if action.id not in self._latest:
                self._latest[action.id] = action, len(self._gaps)
            elif action.end >= (before := self._latest[action.id][0]).end:
                self._latest[action.id] = _with_created(action, before), len(self._gaps)
                if [command.argv for command in action.commands] != [command.argv for command in before.commands]:
                    edited[action.id] = action
        earlier = self._log or Log(header=log.header)
        if earlier.truncated:
            self._gaps[-1].append(EARLIER_CUT)
        self._gaps.append(list(log.gaps))
        plans, uses, new_uses = earlier.plans | log.plans, earlier.uses, log.uses
        for name in earlier.plans.keys() & log.plans.keys():
            old, new = earlier.plans[name], log.plans[name]
            if new.partial:
                plans[name] = united(old, new) if old.partial else old
                new_uses = [use for use in renumbered(new_uses, new, plans[name]) if not _is_part_of(use, uses, old)]
            uses = renumbered(uses, old, plans[name])
            self._forget_emptied(old, plans[name])
        self._forget_abandoned(edited, plans)
        self._newest_plans = set(log.plans)
        self._log = replace(
            log,
            actions=[],
            plans=plans,
            uses=distinct(uses + new_uses),
            facts=earlier.facts | log.facts,
            verdicts=earlier.verdicts + log.verdicts,
        )

    def result(self) -> Log | None:
        if self._log is None:
            return None
        for name in list(self._replaced()):
            del self._latest[name]
        # What a log missed may have replaced any action up to its own. Once all those have run again, it is forgiven.
        oldest = min((number for _, number in self._latest.values()), default=0)
        gaps = dict.fromkeys(gap for gaps in self._gaps[oldest:] for gap in gaps)
        actions = sorted((action for action, _ in self._latest.values()), key=lambda action: action.end)
        runs = {(action.id, action.end) for action in actions} if self._log.verdicts else ()
        verdicts = [verdict for verdict in self._log.verdicts if (verdict.action, verdict.end) in runs]
        # Each set of goals and variables gives a makefile another plan, so those would pile up.
        needed = self._newest_plans | {action.plan for action in actions}
        plans = {name: plan for name, plan in self._log.plans.items() if plan.system != "make" or name in needed}
        uses = [use for use in self._log.uses if use.plan in plans or use.plan not in self._log.plans]
        return replace(self._log, actions=actions, plans=plans, uses=uses, gaps=list(gaps), verdicts=verdicts)

    def _forget_emptied(self, old: Plan, new: Plan) -> None:
        """Drop the earlier actions of rules that have lost their commands."""
        if old is new:
            return
        emptied = {rule.id for rule in new.rules if rule.phony} & {rule.id for rule in old.rules if not rule.phony}
        for name, (action, number) in list(self._latest.items()) if emptied else ():
            if action.plan == new.id and action.rule in emptied and number < len(self._gaps) - 1:
                del self._latest[name]

    def _forget_abandoned(self, edited: dict[str | None, Action], plans: dict[str, Plan]) -> None:
        """Drop the nested builds that an action no longer starts, now that its commands have been edited."""
        if not edited:
            return
        actions = [action for action, _ in self._latest.values()]
        starts = cache(lambda parent, plan: plan not in plans or _may_start(edited[parent], plans[plan]))
        abandoned = [
            action.id
            for action in actions
            if action.parent in edited
            and action.end < edited[action.parent].start
            and not starts(action.parent, action.plan)
        ]
        for name in _with_nested(abandoned, actions):
            del self._latest[name]

    def _replaced(self) -> Iterator[str]:
        """The actions without a rule whose outputs a later build has made in another way. Their ids may come from
        their commands, so an edited command has another."""
        unplanned = [(action, number) for action, number in self._latest.values() if action.outputs and not action.rule]
        writers = sorted(self._latest.values(), key=lambda latest: latest[1]) if unplanned else ()
        last = {output.path: (action, number) for action, number in writers for output in action.outputs}
        for action, number in unplanned:
            others = [last[output.path] for output in action.outputs]
            if all(later > number and other.id != action.parent for other, later in others):
                yield action.id


def _is_part_of(use: PlanUse, earlier: list[PlanUse], plan: Plan) -> bool:
    """Whether an earlier build had all the goals of an excerpt, and more. An excerpt may list only a few of its own."""
    same = (other for other in earlier if other.plan == use.plan == plan.id and other.parent == use.parent)
    return not plan.partial and any(set(use.goals) < set(other.goals) for other in same)


def _may_start(action: Action, plan: Plan) -> bool:
    """False if an action was seen to run no build tool, or to read no build file in a plan's directory."""
    if action.exit or action.unchecked or action.observed != "traced":
        return True
    paths = chain((version.path for version in action.inputs), action.links)
    is_there = " -f " in plan.id or any(path.startswith(f"{plan.directory}/") for path in paths)
    return is_there and any(map(_BUILD_TOOL.search, action.executed))


def _with_nested(ids: list[str], actions: list[Action]) -> set[str]:
    """Some actions' ids, and those of all the actions nested in them."""
    children: dict[str | None, list[str]] = {}
    for action in actions if ids else ():
        children.setdefault(action.parent, []).append(action.id)
    for parent in ids:
        ids += children.pop(parent, ())
    return set(ids)


def _with_created(action: Action, earlier: Action) -> Action:
    """A file that a rule once created is still its own after it has overwritten it."""
    if not earlier.created:
        return action
    created = {*earlier.created, *action.created}
    return replace(action, created=tuple(one.path for one in action.outputs if one.path in created))


def without_departed(log: Log) -> Log:
    """Drop each action that its plan can no longer run, and with it the builds nested in it.

    A nested job outlives a rerun of its parent, since the inner build may have found it up to date.
    """
    rules = {name: {rule.id for rule in plan.rules} for name, plan in log.plans.items() if not plan.partial}
    ruleless = (
        action.id
        for action in log.actions
        if action.rule is not None and action.plan in rules and action.rule not in rules[action.plan]
    )
    departed = _with_nested([*_outrun_copies(log), *ruleless], log.actions)
    actions = [action for action in log.actions if action.id not in departed]
    uses = [use for use in log.uses if use.parent not in departed]
    unused = {use.plan for use in log.uses} - {use.plan for use in uses} - {action.plan for action in actions}
    plans = {name: plan for name, plan in log.plans.items() if name not in unused}
    return replace(log, actions=actions, uses=uses, plans=plans)


def _outrun_copies(log: Log) -> Iterator[str]:
    """Copies of a rule that ran before a copy had ended which the plan now finishes first. Today they would find their
    outputs up to date."""
    copied = {name: plan for name, plan in log.plans.items() if plan.system == "cmake-make"}
    ran = {(action.plan, action.rule): action for action in log.actions if action.plan in copied}
    for name, plan in copied.items():
        groups: dict[int, dict[int, Action]] = {}
        for index, rule in enumerate(plan.rules):
            if rule.copy_of is not None and not rule.always and (action := ran.get((name, rule.id))):
                groups.setdefault(rule.copy_of, {})[index] = action
        for group in groups.values():
            for index, action in group.items():
                later = {other for other, one in group.items() if other != index and one.end > action.start}
                if later and _waits_for(plan, index, later):
                    yield action.id


def _waits_for(plan: Plan, index: int, others: set[int]) -> bool:
    seen: set[int] = set()
    pending = [index]
    while pending and seen.isdisjoint(others):
        fresh = {other for one in pending for other in plan.rules[one].after} - seen
        seen |= fresh
        pending = list(fresh)
    return not seen.isdisjoint(others)
