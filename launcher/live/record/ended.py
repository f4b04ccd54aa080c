"""Copies what a record needs from an action that has ended, in a form that can be sent to another process."""

from msgspec import Struct
from msgspec.structs import replace

from launcher.live.actions.action import Launch, LiveAction, live
from launcher.live.ipc.access_buffer import Stamp
from launcher.log.records import Action
from launcher.normalize.command import Normalized
from launcher.plan.rule import PlanRule


class EndedCommand(Struct, kw_only=True):
    """Its paths and its text are not yet normalized."""

    argv: tuple[str, ...]
    cwd: str
    env: dict[str, str]
    umask: int
    normalized: Normalized
    responses: dict[str, str]
    stdin: str | None
    stdout: str | None
    notes: bytes
    is_blind: bool
    foreseen: list[str]
    began_ns: int
    exit: int


class EndedAction(Struct, kw_only=True):
    """See `LiveAction` for its fields."""

    outline: Action  # the part of its record that needs no look at its notes or its files
    commands: list[EndedCommand]
    rule: PlanRule | None
    declared: frozenset[str]
    before: dict[str, Stamp | None]
    after: dict[str, Stamp | None]
    locks: list[str]
    depfile: str | None
    depfile_content: bytes
    depfile_directory: str
    has_nested: bool


def ended(action: LiveAction) -> EndedAction:
    rule = action.rule
    outline = Action(
        id=action.id,
        kind=action.kind,
        commands=(),
        principal=action.launches.index(action.principal),
        target=rule.target if rule else None,
        plan=action.plan.id if action.plan and rule else None,
        rule=rule.id if rule else None,
        parent=live(action.parent).id if action.parent else None,
        early_for=action.early.host.action.id if action.early else None,
        exit=action.exit,
        tolerant=bool(rule and rule.tolerant),
        start=action.start,
        end=action.end,
        holds=tuple(replace(hold, action=other.id if other else None) for hold, other in action.holds),
        unchecked=action.unchecked,
        notes=action.notes,
    )
    return EndedAction(
        outline=outline,
        commands=list(map(_command, action.launches)),
        rule=rule and replace(rule, commands=(), response=None),
        declared=frozenset(action.declared),
        before=action.before,
        after=action.after,
        locks=sorted(action.locks),
        depfile=action.depfile,
        depfile_content=action.depfile_content,
        depfile_directory=action.depfile_directory,
        has_nested=action.has_nested,
    )


def _command(launch: Launch) -> EndedCommand:
    return EndedCommand(
        argv=launch.argv,
        cwd=launch.start.cwd,
        env=launch.start.env,
        umask=launch.start.umask,
        normalized=launch.normalized,
        responses=launch.responses,
        stdin=launch.stdin,
        stdout=launch.stdout,
        notes=launch.notes.text(),
        is_blind=bool(launch.blind),
        foreseen=launch.foreseen,
        began_ns=launch.began_ns,
        exit=launch.exit or 0,
    )
