"""Works out what a check could not see, so that none of it passes as clean."""

import re
from collections import Counter

from msgspec import Struct

from launcher.analysis.races.order import RuleOrder
from launcher.log.records import Log, Rule
from launcher.plan.cmake.build_dir import TARGET_DIRECTORY

_VERSION = re.compile(r"[.-]\d")
_CMAKES_OWN = re.compile(rf"{TARGET_DIRECTORY}/(?:byproducts|(?:[^/]+/)?(?:CXX|Fortran)\.dd)$")
_NOT_WRAPPED = "only compiles go through the launcher; `inkdry cmake` and `inkdry run` watch the other rules too"


class Coverage(Struct, frozen=True, kw_only=True):
    actions: int
    reasons: dict[str, int] = {}  # why actions were not watched in full, or rules ran with no action; and how many
    unrecorded: int = 0  # further rules of the goals that have no action: up to date, exempt, or never reached
    failed: int = 0  # actions whose failure may have kept other rules from running
    planless: int = 0  # actions that no plan orders
    gaps: tuple[str, ...] = ()
    truncated: bool = False

    @property
    def limits(self) -> list[str]:
        """Why the check is incomplete, as sentences. Rules that had no need to run, or are exempt, are no reason."""
        found = [f"{number:,} unchecked: {reason}" for reason, number in self.reasons.items()]
        found += ["the log is truncated, and was checked as far as it goes"] * self.truncated
        return [*found, *self.gaps] or ["no action was recorded"] * (not self.actions)


def coverage(log: Log, order: RuleOrder) -> Coverage:
    reasons = Counter(action.unchecked for action in log.actions if action.unchecked)
    idle = _rules_without_action(order)
    if unwrapped := sum(order.build_of[node].compiles_only for node in idle):
        reasons[_NOT_WRAPPED] = unwrapped
    return Coverage(
        actions=len(log.actions),
        reasons=dict(reasons),
        unrecorded=len(idle) - unwrapped,
        failed=sum(bool(action.exit) and not action.tolerant for action in log.actions),
        planless=sum(order.build_of[node].parent is None for node in order.planless),
        gaps=tuple(log.gaps),
        truncated=log.truncated,
    )


def _rules_without_action(order: RuleOrder) -> list[int]:
    """The wanted rules that have no action, once for all copies, without CMake's own symlink and scan steps."""
    rules, ran = order.rules, order.actions
    nodes = [node for node, rule in enumerate(rules) if node not in ran and rule.outputs and not rule.phony]
    nodes = [node for node in nodes if order.asked_for(node) and ran.keys().isdisjoint(order.copies(node))]
    made = {output.path for action in ran.values() for output in action.outputs} if nodes else set()
    idle: dict[str, int] = {}
    for node in nodes:
        rule = rules[node]
        if made.isdisjoint(rule.outputs) and not (_is_symlink(rule) or _CMAKES_OWN.search(rule.id)):
            idle.setdefault(rule.outputs[0], node)
    return list(idle.values())


def _is_symlink(rule: Rule) -> bool:
    """Whether it makes libx.so from libx.so.1, or tool from tool-17."""
    link = rule.outputs[-1]
    return len(rule.inputs) == 1 and rule.inputs[0].startswith(link) and bool(_VERSION.match(rule.inputs[0], len(link)))
