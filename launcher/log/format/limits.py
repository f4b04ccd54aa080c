"""Limits what a log can make its reader hold, in proportion to its size."""

from launcher.errors import UserError

_FREE_BYTES, MAX_EXPANSION = 8 << 20, 100  # real logs expand about 6 times
_FREE_MEMORY, MAX_MEMORY = 256 << 20, 200  # and their values take about 30 times their size
_FREE_REFERENCES, MAX_REFERENCES = 64 << 20, 2000  # and their actions refer to about 10 times their size

# Counting values is slow, and in text that expands no more than this they cannot take more than MAX_MEMORY.
_HARMLESS_EXPANSION = 8
_HARMLESS_MEMORY = MAX_MEMORY // _HARMLESS_EXPANSION
_BYTES_OF = {b"{": 72, b"[": 64, b'"': 24, b",": 24}  # what Python makes of each, roughly
_OTHER_BYTES = bytes(range(256)).translate(None, b"".join(_BYTES_OF))


class MemoryBudget:
    """What one log has used so far."""

    def __init__(self) -> None:
        self.size = 0  # compressed bytes
        self.text = 0  # bytes
        self._memory = 0

    def count(self, text: bytes, compressed: int) -> None:
        self.size += compressed
        self.text += len(text)
        self.count_values(text, compressed)

    def count_values(self, text: bytes, compressed: int) -> None:
        if len(text) > _HARMLESS_EXPANSION * compressed:
            signs = text.translate(None, _OTHER_BYTES)
            self._memory += len(text) + sum(signs.count(sign) * size for sign, size in _BYTES_OF.items())
        else:
            self._memory += _HARMLESS_MEMORY * len(text)

    def shortfall(self) -> int:
        """How many more compressed bytes it would take to be within the limits."""
        needed = max((self.text - _FREE_BYTES) // MAX_EXPANSION, (self._memory - _FREE_MEMORY) // MAX_MEMORY)
        return max(needed + 1 - self.size, 0)

    def check(self) -> None:
        if self.text > _FREE_BYTES + MAX_EXPANSION * self.size:
            raise UserError(f"it expands more than {MAX_EXPANSION} times, as no log does")
        if self._memory > _FREE_MEMORY + MAX_MEMORY * self.size:
            raise UserError(f"its records would take more than {MAX_MEMORY} times its size in memory, as no log's do")

    def check_references(self, count: int) -> None:
        """`count` is of the characters and files that records name by number."""
        if count > _FREE_REFERENCES + MAX_REFERENCES * self.size:
            raise UserError(f"its records stand for more than {MAX_REFERENCES} times its size, as no log's do")
