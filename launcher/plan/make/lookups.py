"""Says what has finished by the time that make itself looks at a rule's prerequisite.

Make looks at a prerequisite as soon as it comes to the rule, while the rule's other prerequisites may still be running.
So `prog: lib/libv.a | lib` delays the link, but not the look for the library. `lib/libv.a: lib ;` delays both.
"""

from launcher.log.records import Plan


class Lookups:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._rules_of: dict[str, list[int]] = {}
        for index, rule in enumerate(plan.rules if plan.system == "make" else ()):
            for path in (rule.file,) if rule.file else rule.outputs:
                self._rules_of.setdefault(path, []).append(index)

    def finished_before(self, index: int, path: str) -> tuple[int, ...]:
        """The rules that are over, with all that they wait for, when make judges the input `path` of a rule."""
        rule = self._plan.rules[index]
        if self._plan.system != "make":
            return rule.after
        return (*rule.gates, *(own for own in self._rules_of.get(path, ()) if own != index))
