"""Recognizes compiler caches and distributors, and their lock and reply files."""

import os
import re

ENGINES = ("ccache", "sccache", "distcc", "icecc")

# distcc locks `cpu_tcp_HOST_PORT_SLOT` while a job is out, and touches `backoff_tcp_HOST_PORT_0` if it goes wrong.
DISTCC_SLOT = re.compile(r"/lock/(?P<purpose>cpu|backoff)_(?:localhost|(?P<way>tcp|ssh)_(?P<worker>[^/]+))_\d+$")
DISTCC_REPLY = re.compile(r"/distcc_server_stderr_\w+\.txt$")
_OTHER_SLOTS = re.compile(r"/\.icecream-[^/]*/local_lock\d*$|/inode-cache[^/]*$")


def is_slot(lock: str) -> bool:
    """Such a lock limits how many compiles run at once. It gives no order to the files that they use."""
    return bool(DISTCC_SLOT.search(lock) or _OTHER_SLOTS.search(lock))


def worker_of(slot: re.Match[str]) -> str | None:
    """`HOST:PORT`, or for ssh a host alone. None is the client itself."""
    return ":".join(slot["worker"].rsplit("_", 1)) if slot["way"] == "tcp" else slot["worker"]


def engine_of(program: str) -> str | None:
    name = os.path.basename(program)
    return name if name in ENGINES else None
