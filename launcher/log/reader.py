"""Reads one log, up to its last whole frame."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, BinaryIO

import msgspec

from launcher.errors import UserError
from launcher.log.format.decode import (
    MALFORMED,
    ActionOutline,
    Decoder,
    Schema,
    log_schema,
    outline_schema,
    plan_schema,
)
from launcher.log.format.fields import FORMAT
from launcher.log.format.frames import Frames, changed_strings, from_line
from launcher.log.pause_gc import uncollected
from launcher.log.plan_uses import check_plan, check_uses, completed, joined, renumbered
from launcher.log.records import Action, Header, Log, Plan, Rule, Target


def read_log(file: BinaryIO) -> Log:
    return completed(read_as_written(file, {}))


def read_as_written(
    file: BinaryIO,
    known_plans: dict[str, Plan] | None,
    brief: bool = False,
    respell: Callable[[str], str] | None = None,
) -> Log:
    """A log whose plans lack what their uses learned. `respell` is applied to all its text.

    A plan in `known_plans`, by digest, is not decoded again. With None there, plans have no rules or targets.
    """
    reader = _Reader(file, known_plans, log_schema(brief), (b'{"names"',) if brief else ())
    if respell:
        numbers = (b'{"names"', b'{"chunks"', b'{"lists"')
        reader.lines = (line if line.startswith(numbers) else changed_strings(line, respell) for line in reader.lines)
    return reader.read()


def read_if_superseded(file: BinaryIO, known_plans: dict[str, Plan], later: Mapping[str, Action]) -> Log | None:
    """A log without its actions, if `later` has taken the place of each. That is several times quicker to read."""
    with suppress(_StillCounts):
        return _OutlineReader(file, known_plans, later).read()
    return None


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
    def __init__(
        self, file: BinaryIO, known_plans: dict[str, Plan] | None, schema: Schema, skipped: tuple[bytes, ...]
    ) -> None:
        self._frames = Frames(file)
        self.lines = iter(self._frames)
        self._log = Log(header=_header(next(self.lines, None), self._frames.damage), truncated=True)
        self._decoder = Decoder()
        self._known_plans, self._schema, self._skipped = known_plans, schema, skipped
        self._plan_references = 0

    def read(self) -> Log:
        log = self._log
        try:
            with uncollected():
                self._read_records()
            log.uses = joined(log.uses)
            if self._known_plans is not None:
                check_uses(log)
        except MALFORMED as error:
            raise UserError(f"it has a malformed record ({str(error)[:200]})") from error
        if self._frames.damage and log.truncated:
            log.gaps.append(f"the rest of the log is unreadable: {self._frames.damage}")
        return log

    def _read_records(self) -> None:
        log, parse, skipped = self._log, self._schema.parse, self._skipped
        for line in self.lines:
            if line.startswith(skipped) or self._decoder.extend_unparsed(line):
                continue
            name, value = parse(line)
            match name:
                case "action":
                    self._add_action(value)
                case "plan":
                    self._add_plan(self._plan(value, self.lines))
                case "excerpt":
                    check_plan(value.plan)
                    self._add_plan(value.plan)
                    log.uses += value.uses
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

    def _add_action(self, written: Any) -> None:
        action = self._decoder.action(written)
        self._check_references()
        if not 0 <= action.principal < len(action.commands):
            raise ValueError("an action lacks its principal command")
        self._log.actions.append(action)

    def _check_references(self) -> None:
        self._frames.allowance.check_references(self._plan_references + self._decoder.references)

    def _plan(self, outline: Any, lines: Iterator[bytes]) -> Plan:
        body, digest = list(islice(lines, outline["lines"])), outline["sha256"]
        if len(body) < outline["lines"]:
            raise ValueError("a plan is incomplete")
        if self._known_plans is None:
            return msgspec.convert(outline, Plan)
        if digest not in self._known_plans:
            plan = _decode_plan(msgspec.convert(outline, Plan), body, decoder := Decoder())
            self._plan_references += decoder.references
            self._check_references()
            self._known_plans[digest] = plan
        return self._known_plans[digest]

    def _add_plan(self, plan: Plan) -> None:
        log = self._log
        if earlier := log.plans.get(plan.id):
            log.uses = renumbered(log.uses, earlier, plan)
        log.plans[plan.id] = plan


class _StillCounts(Exception):
    """An action has not been run again."""


class _OutlineReader(_Reader):
    def __init__(self, file: BinaryIO, known_plans: dict[str, Plan], later: Mapping[str, Action]) -> None:
        tables = (b'{"names"', b'{"chunks"', b'{"versions"', b'{"strings"', b'{"lists"', b'{"maps"')
        super().__init__(file, known_plans, outline_schema(), tables)
        self._later = later

    def _add_action(self, written: ActionOutline) -> None:
        later = self._later.get(written.id)
        if not later or later.end < written.end or (written.created is not None and not later.created):
            raise _StillCounts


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
