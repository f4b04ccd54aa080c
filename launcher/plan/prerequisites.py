"""Finds the deepest prerequisite of a rule that has still to run."""

from collections.abc import Callable, Container, Sequence

_LONGEST_DETOUR = 32  # rules; past the first busy one, the search for another that can start goes no further


class PrerequisiteWalk:
    """A depth-first walk that remembers what is done and where it stopped.

    It is asked again after each rule that ends, so all the questions about one rule together cost one walk.
    """

    def __init__(self, prerequisites: Callable[[int], Sequence[int]]) -> None:
        self._prerequisites = prerequisites
        self._done: set[int] = set()
        self._left: dict[int, list[int]] = {}  # by rule: the prerequisites that may not be done, the first one last
        self._paths: dict[int, dict[int, None]] = {}  # by start: the way down to the last answer

    def deepest(
        self,
        start: int,
        has_run: Callable[[int], bool],
        must_run: Callable[[int], bool],
        busy_copy: Callable[[int], int | None],
    ) -> int | None:
        """A rule that can start now, or else a busy one that must end first, or None if `start` is done.

        `has_run` is asked when a rule is first met, and `must_run` once its prerequisites are all done.
        """
        path = self._paths.pop(start, None) or {start: None}
        passed: dict[int, int] = {}  # by rule: how many at the end of its `_left` are blocked
        blocked: set[int] = set()
        awaited, detour = None, 0
        while path and detour < _LONGEST_DETOUR:
            index = next(reversed(path))
            if index in self._done:
                pass
            elif (busy := busy_copy(index)) is not None:
                blocked.add(index)
                if awaited is None:
                    awaited, self._paths[start] = busy, dict(path)
            elif index not in self._left and has_run(index):
                self._done.add(index)
            elif (below := self._next_below(index, path, passed, blocked)) is not None:
                path[below] = None
                continue
            elif self._left[index]:
                blocked.add(index)
                detour += 1
            elif must_run(index):
                self._paths[start] = path
                return index
            else:
                self._done.add(index)
            path.popitem()
        return None if start in self._done else awaited

    def _next_below(self, index: int, path: Container[int], passed: dict[int, int], blocked: set[int]) -> int | None:
        """The next prerequisite to look at. One that closes a cycle is dropped, as make drops it."""
        if (left := self._left.get(index)) is None:
            left = self._left[index] = list(reversed(self._prerequisites(index)))
        position = len(left) - 1 - passed.get(index, 0)
        while position >= 0:
            if left[position] in self._done or left[position] in path:
                del left[position]
            elif left[position] in blocked:
                passed[index] = passed.get(index, 0) + 1
            else:
                return left[position]
            position -= 1
        return None
