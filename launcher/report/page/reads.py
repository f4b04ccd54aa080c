"""Packs the lists of files that each action read, small enough for a page.

50,000 actions read 25 million files. Neighbours read much the same ones, so an action lists only the files in which it
differs from the action before it, unless its own list is shorter. A list is written as the steps between ascending
file numbers. Nearly all steps fit in a byte: with the four bytes of the steps stored apart, three parts are mostly
zeros. `reads.js` undoes this.
"""

import struct
import zlib
from collections.abc import Iterable
from operator import sub

from launcher.log.records import Action
from launcher.report.page.files import Files


def packed_reads(actions: Iterable[Action], files: Files) -> tuple[list[int], bytes]:
    """The length of each action's list, as `~length` if it is the whole set, and all the lists compressed."""
    lengths, steps = [], bytearray()
    previous: set[int] = set()
    for action in actions:
        own = _read_by(action, files)
        changed = own ^ previous
        whole = len(own) <= len(changed)
        listed = sorted(own if whole else changed)
        lengths.append(~len(listed) if whole else len(listed))
        steps += struct.pack(f"<{len(listed)}I", *map(sub, listed, [0, *listed]))
        previous = own
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    return lengths, b"".join([*(compressor.compress(steps[byte::4]) for byte in range(4)), compressor.flush()])


def _read_by(action: Action, files: Files) -> set[int]:
    numbers = files.of(action.inputs)
    numbers.update(map(files.__getitem__, action.links))
    # On a hit, a compiler cache may open none of the headers that its depfile lists.
    if any(path.endswith("cache") for path in action.executed):
        numbers.update(map(files.__getitem__, action.depends))
    return numbers
