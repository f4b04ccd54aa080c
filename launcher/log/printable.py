"""Escapes text from a project or a log, so that it is safe to show."""

import re

# Controls, the marks that reorder or break a line, and surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Users' text on one line, with control characters and bytes that are not UTF-8 spelled out."""
    return _UNPRINTABLE.sub(_spell, text)


def _spell(found: re.Match[str]) -> str:
    code = ord(found[0])
    if 0xDC80 <= code <= 0xDCFF:
        return f"\\x{code & 0xFF:02x}"
    return found[0].encode("unicode_escape").decode() if code < 0x80 else f"\\u{code:04x}"
