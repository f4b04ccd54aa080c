"""Evaluates macros and `#if` as far as is possible without the preprocessor. None always means "unknown"."""

import operator
import re
from collections.abc import Callable

_DEFINITION = re.compile(r"(\w*)(\([^)]*\))?\s*(.*)", re.DOTALL)
_TOKEN = re.compile(r"\w+|&&|\|\||[<>=!]=|<<|>>|\S")
_NUMBER = re.compile(r"(0[xX][0-9a-fA-F]{1,15}|[1-9][0-9]{0,17}|0)[uUlL]{0,3}")
_OWN_NAME = re.compile(r"[A-Z]\w*")  # a compiler predefines none of these
_MOST_TOKENS = 200  # which also bounds the nesting

Value = int | None


def _either(left: Value, right: Value) -> Value:
    return 1 if left or right else None if None in (left, right) else 0


def _both(left: Value, right: Value) -> Value:
    return 0 if 0 in (left, right) else None if None in (left, right) else 1


def _known(compare: Callable[[int, int], bool]) -> Callable[[Value, Value], Value]:
    return lambda left, right: None if left is None or right is None else int(compare(left, right))


_OPERATORS = {
    "||": (1, _either),
    "&&": (2, _both),
    "==": (3, _known(operator.eq)),
    "!=": (3, _known(operator.ne)),
    "<": (4, _known(operator.lt)),
    "<=": (4, _known(operator.le)),
    ">": (4, _known(operator.gt)),
    ">=": (4, _known(operator.ge)),
}


class Macros:
    def __init__(self, complete: bool) -> None:
        self.complete = complete  # every definition so far has been seen, so any other macro is undefined
        self._bodies: dict[str, str | None] = {}  # None: undefined
        self._doubtful: set[str] = set()  # for good, once a line that may not count has touched them
        self._ever: dict[str, set[str]] = {}

    def define(self, definition: str, certain: bool = True) -> None:
        parts = _DEFINITION.match(definition)
        assert parts
        name, body = parts[1], "?" if parts[2] else parts[3]
        self._bodies[name] = body
        self._ever.setdefault(name, set()).add(body)
        if not certain:
            self._doubtful.add(name)

    def undefine(self, name: str, certain: bool = True) -> None:
        self._bodies[name] = None
        if not certain:
            self._doubtful.add(name)

    def is_defined(self, name: str) -> bool | None:
        if name in self._doubtful:
            return None
        if self._bodies.get(name) is not None:
            return True
        return False if self.complete and (name in self._bodies or _OWN_NAME.fullmatch(name)) else None

    def body(self, name: str) -> str | None:
        return self._bodies[name] if self.is_defined(name) else None

    def bodies(self, name: str) -> set[str]:
        """All that it has been defined as."""
        return self._ever.get(name, set())

    def holds(self, directive: str, condition: str) -> bool | None:
        """Whether the branch that an `#if`, an `#elifdef` or their like opens is taken."""
        if directive.endswith("def"):
            defined = self.is_defined(condition) if condition.isidentifier() else None
            return None if defined is None else defined != directive.endswith("ndef")
        tokens = _TOKEN.findall(condition)[::-1]
        try:
            value = self._expression(tokens, 0) if len(tokens) <= _MOST_TOKENS else None
        except (IndexError, ValueError):
            return None
        return None if tokens or value is None else bool(value)

    def _expression(self, tokens: list[str], above: int) -> Value:
        value = self._operand(tokens)
        while tokens and tokens[-1] in _OPERATORS and _OPERATORS[tokens[-1]][0] > above:
            rank, apply = _OPERATORS[tokens.pop()]
            value = apply(value, self._expression(tokens, rank))
        return value

    def _operand(self, tokens: list[str]) -> Value:
        token = tokens.pop()
        if token == "!":
            value = self._operand(tokens)
            return None if value is None else int(not value)
        if token == "(":
            value = self._expression(tokens, 0)
            if tokens.pop() != ")":
                raise ValueError
            return value
        if token == "defined":
            bracketed = tokens[-1] == "("
            defined = self.is_defined(tokens[-1 - bracketed])
            del tokens[-3 if bracketed else -1 :]
            return None if defined is None else int(defined)
        if not token.replace("_", "a").isalnum():
            raise ValueError
        if self.is_defined(token) is False:
            return 0
        number = _NUMBER.fullmatch(self.body(token) or token)
        return int(number[1], 0) if number else None
