"""Tells a launcher to run its command, with the variables and rights that go with it."""

import time

from launcher.live.actions.action import ActionState, Launch
from launcher.live.actions.preload import preload_value
from launcher.live.guard.failed_writes import Journal
from launcher.live.ipc.protocol import Connection, Start, counted
from launcher.normalize.command import Normalized
from launcher.plan.cmake.build_dir import is_sub_make


class RunReplies:
    def __init__(self, table: int, journal: Journal, links: str) -> None:
        """`table` is the wet table's descriptor, and `links` a directory for links to the preloaded libraries."""
        self._table, self._journal, self._links = table, journal, links

    def run(self, launch: Launch) -> None:
        """Starts a command under the filter, or lets one go on that had to wait because it cannot be watched."""
        action, command, kind = launch.action, launch.normalized, launch.description.kind
        launch.began_ns = time.time_ns()
        action.enter(ActionState.RUNNING)
        if launch.ordered:
            launch.connection.send("G", "0")
            return
        launch.ordered = True
        launch.connection.send(
            "R",
            *counted(command.argv),
            *counted(self._variables(launch)),
            action.token,
            self._journal.path,
            "1" if command.fixed_addresses else "0",
            "script" if kind == "compile" and not launch.is_only_compiler else kind,
            *counted(action.declared),
            *counted(launch.granted),
            descriptor=self._table,
        )

    def run_untouched(self, connection: Connection, start: Start, command: Normalized) -> None:
        changes = command.variables
        if start.way == "job" and is_sub_make(command.argv):
            changes.append(f"LD_PRELOAD={preload_value(start.env, self._links)}")
        connection.send("U", *counted(command.argv), *counted(changes))

    def _variables(self, launch: Launch) -> list[str]:
        """Returns the changes to a command's environment.

        Only a custom command's make is a nested build. That of `gcc -flto` is a part of the link.
        """
        changes, env = launch.normalized.variables, launch.start.env
        if launch.description.kind == "custom":
            return [*changes, f"INKDRY_LD_PRELOAD={preload_value(env, self._links)}"]
        return [*changes, "INKDRY_LD_PRELOAD"]
