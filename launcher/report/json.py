"""Prints a result as JSON."""

import sys
from typing import Any

import msgspec

from launcher.log.format.frames import to_line


def print_json(value: Any) -> None:
    """Print one line. The value may hold records, sets and strings with surrogate escapes."""
    sys.stdout.buffer.write(to_line(msgspec.to_builtins(value, enc_hook=list)))
