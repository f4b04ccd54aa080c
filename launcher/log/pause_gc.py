"""Pauses Python's garbage collector, which would scan a large log's millions of objects for nothing."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected(for_good: bool = False) -> Iterator[None]:
    """Pause the collector. `for_good` is for a command that is about to end: not even its exit scans what it made."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if for_good:
            gc.freeze()
        if enabled:
            gc.enable()
