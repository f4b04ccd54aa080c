"""Reads one log, up to its last whole frame."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, BinaryIO

import msgspec

from launcher.errors import UserError
from launcher.log.format.decode import MALFORMED, Decoder, log_schema, plan_schema
from launcher.log.format.fields import FORMAT
from launcher.log.format.frames import Frames, from_line
from launcher.log.format.limits import Allowance
from launcher.log.pause_gc import uncollected
from launcher.log.plan_uses import check_plan, check_uses, completed, joined, renumbered
from launcher.log.records import Action, Header, Log, Plan, Rule, Target


def read_log(file: BinaryIO) -> Log:
    return completed(read_as_written(file, {}))


def read_as_written(file: BinaryIO, known_plans: dict[str, Plan] | None, brief: bool = False) -> Log:
    """A log whose plans lack what their uses learned. A plan in `known_plans`, by digest, is not decoded again.

    With None for `known_plans`, plans have no rules or targets.
    """
    frames = Frames(file)
    lines = iter(frames)
    reader = _Reader(_header(next(lines, None), frames.damage), frames.allowance, known_plans, brief)
    try:
        with uncollected():
            log = reader.read(lines)
    except MALFORMED as error:
        raise UserError(f"it has a malformed record ({str(error)[:200]})") from error
    if frames.damage and log.truncated:
        log.gaps.append(f"the rest of the log is unreadable: {frames.damage}")
    return log


def read_header(file: BinaryIO) -> Header:
    frames = Frames(file)
    return _header(next(iter(frames), None), frames.damage)


def _header(line: bytes | None, damage: str | None) -> Header:
    if line is None:
        raise UserError(f"not an inkdry log: {damage or 'it ends before its first record'}")
    try:
        first = from_line(line)
        version, header = first["format"], first["inkdry"]
        if version > FORMAT:
            raise UserError(f"the log has format {version}, newer than this inkdry's {FORMAT}: upgrade inkdry")
        return msgspec.convert(header, Header)
    except MALFORMED as error:
        raise UserError("not an inkdry log: its first line is no header") from error


class _Reader:
    def __init__(self, header: Header, allowance: Allowance, known_plans: dict[str, Plan] | None, brief: bool) -> None:
        self._log = Log(header=header, truncated=True)
        self._decoder = Decoder()
        self._allowance = allowance
        self._brief = brief
        self._plan_references = 0
        self._known_plans = known_plans

    def read(self, lines: Iterator[bytes]) -> Log:
        log, parse = self._log, log_schema(self._brief).parse
        for line in lines:
            if self._brief and line.startswith(b'{"names"'):
                continue
            name, value = parse(line)
            match name:
                case "action":
                    log.actions.append(self._action(value))
                case "plan":
                    self._add_plan(self._plan(value, lines))
                case "use":
                    log.uses.append(value)
                case "facts":
                    log.facts.update(value)
                case "verdict":
                    log.verdicts.append(value)
                case "gap":
                    log.gaps.append(value)
                case "end":
                    log.truncated = bool(value["truncated"])
                case "format":
                    raise UserError("it holds several logs end to end: join logs with `inkdry merge`")
                case _:
                    self._decoder.extend(name, value)
        log.uses = joined(log.uses)
        if self._known_plans is not None:
            check_uses(log)
        return log

    def _action(self, written: Any) -> Action:
        action = self._decoder.checked_record(Action, written)
        self._allowance.check_references(self._plan_references + self._decoder.references)
        if not 0 <= action.principal < len(action.commands):
            raise ValueError("an action lacks its principal command")
        return action

    def _plan(self, outline: Any, lines: Iterator[bytes]) -> Plan:
        body, digest = list(islice(lines, outline["lines"])), outline["sha256"]
        if len(body) < outline["lines"]:
            raise ValueError("a plan is incomplete")
        if self._known_plans is None:
            return msgspec.convert(outline, Plan)
        if digest not in self._known_plans:
            plan = _decode_plan(msgspec.convert(outline, Plan), body, decoder := Decoder())
            self._plan_references += decoder.references
            self._allowance.check_references(self._plan_references + self._decoder.references)
            self._known_plans[digest] = plan
        return self._known_plans[digest]

    def _add_plan(self, plan: Plan) -> None:
        log = self._log
        if earlier := log.plans.get(plan.id):
            log.uses = renumbered(log.uses, earlier, plan)
        log.plans[plan.id] = plan


def _decode_plan(outline: Plan, body: list[bytes], decoder: Decoder) -> Plan:
    rules, targets = [], []
    for name, value in map(plan_schema().parse, body):
        if name == "rule":
            rules.append(decoder.checked_record(Rule, value))
        elif name == "target":
            targets.append(decoder.record(Target, value))
        else:
            decoder.extend(name, value)
    plan = msgspec.structs.replace(outline, rules=tuple(rules), targets=tuple(targets))
    check_plan(plan)
    return plan
