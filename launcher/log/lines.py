"""One JSON value a line, with bytes that are not UTF-8 kept as Python keeps them.

Byte 0xNN is written `\\udcNN`. That is valid JSON, which jq and Python read, but which orjson refuses both ways.
"""

import json
from typing import Any

import orjson


def to_line(value: Any) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE)
    except orjson.JSONEncodeError:
        return json.dumps(value, separators=(",", ":")).encode() + b"\n"


def from_line(line: bytes) -> Any:
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError:
        if b"\\udc" not in line:
            raise
        return json.loads(line)
