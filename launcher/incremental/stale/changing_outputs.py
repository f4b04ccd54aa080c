"""Finds the rules that run in every build and give other bytes each time, as one that writes the date does.

Nothing on the disk foretells that. So the digests of their outputs are kept from one build's start to the next.
"""

import os
from contextlib import suppress

import msgspec

from launcher.incremental.stale.search import StaleSearch
from launcher.log.history.state_location import private
from launcher.log.records import Action
from launcher.plan.paths import optional_content

_FILE = "remake-digests"


def changing_producers(search: StaleSearch, state: str, remember: bool) -> list[Action]:
    """Those whose output has changed since the start of the last build that remembered it."""
    history, path = search.history, os.path.join(state, _FILE)
    always = {action.id for action in search.upstream if not history.targets(action)}
    now = {
        os.fsencode(name): version.sha256
        for name, (writer, version) in history.written.items()
        if writer.id in always and (writer.plan is not None and name not in history.bookkeeping)
    }
    before: dict[bytes, str | None] = {}
    with suppress(msgspec.MsgspecError):
        before = msgspec.msgpack.decode(optional_content(path), type=dict[bytes, str | None])
    if remember and now != before:
        with open(path, "wb", opener=private) as file:
            file.write(msgspec.msgpack.encode(now))
    changed = (history.written[os.fsdecode(name)][0] for name in now if before.get(name, now[name]) != now[name])
    return list({action.id: action for action in changed}.values())
