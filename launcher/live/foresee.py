"""Guards a command whose reads no filter will see, before it is launched: from its command line and from the plan."""

import os
from collections.abc import Iterator

from launcher.live.actions import Launch


def unwatchable(launch: Launch) -> str | None:
    """Why another process, outside the launcher's tree, will do this command's reads and writes."""
    return "sccache's server does its reads" if "sccache" in launch.description.wrappers else None


def foreseen_reads(launch: Launch) -> Iterator[str]:
    """Real paths. Each is finished, or known to be absent, by the time that the next is asked for."""
    step = launch.action.step
    yield from map(os.path.realpath, (*launch.description.inputs, *(step.inputs if step else ())))
