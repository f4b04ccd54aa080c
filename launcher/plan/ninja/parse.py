"""Parses Ninja's manifest language: statements, scopes and variables."""

import os
import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from msgspec import Struct

from launcher.errors import UserError
from launcher.plan.paths import MAX_NESTING, Sources

_ESCAPE = re.compile(r"\$(\{[\w.-]+\}|[\w-]+|\n *|.|$)", re.ASCII)
_TOKEN = re.compile(r"(?:[^$ :|]++|\$\n *+|\$.)+|\|[|@]?|:")
_BLANK = r"(?>(?: |\$\n)*)"
_BINDING = re.compile(rf"{_BLANK}([\w.-]++){_BLANK}={_BLANK}(.*)", re.ASCII | re.DOTALL)
_KEYWORD = re.compile(rf"(build|rule|pool|default|include|subninja)(?![\w.-]){_BLANK}(.*)", re.ASCII | re.DOTALL)
_CONTINUATION = re.compile(_BLANK)
_RULE_VARIABLES = {"command", "depfile", "deps", "description", "dyndep", "generator", "msvc_deps_prefix", "pool"}
_RULE_VARIABLES |= {"restat", "rspfile", "rspfile_content"}
_UNSAFE = re.compile(r"[^\w+./-]", re.ASCII)


class Scope(Struct):
    parent: "Scope | None"
    variables: dict[str, str]
    rules: dict[str, dict[str, str]]

    def variable(self, name: str) -> str:
        if name in self.variables:
            return self.variables[name]
        return self.parent.variable(name) if self.parent else ""

    def rule(self, name: str) -> dict[str, str] | None:
        if name in self.rules:
            return self.rules[name]
        return self.parent.rule(name) if self.parent else None


class BuildStatement(Struct, gc=False):
    """A build statement."""

    rule_name: str
    rule: dict[str, str]  # not yet expanded
    bindings: dict[str, str]
    scope: Scope
    outputs: list[str]
    implicit_outputs: list[str]
    inputs: list[str]
    implicit_inputs: list[str]
    order_only: list[str]
    validations: list[str]
    comments: list[str]  # those since the statement before, in which CMake names its targets
    file: str
    line: int


class _Statement(Struct, gc=False):
    text: str
    line: int
    comments: list[str]
    indented: list[str]


class Manifest:
    """A manifest with all that it includes. A dyndep file is one too, whose only rule is `dyndep`."""

    def __init__(self, directory: str, name: str, sources: Sources, builtin: str = "phony") -> None:
        self.edges: list[BuildStatement] = []
        self.defaults: list[str] = []
        self.pools = {"console": 1}
        self.heading: list[str] = []  # the first comments
        self.scope = Scope(None, {}, {builtin: {}})
        self._directory = directory
        self._sources = sources
        self._read(name, self.scope, 0)

    def value(self, edge: BuildStatement, name: str, quoted: bool = False, depth: int = 0) -> str:
        """A variable as an edge sees it. In commands, `$in` and `$out` are quoted for the shell."""
        if name in ("in", "out", "in_newline"):
            paths = edge.outputs if name == "out" else edge.inputs
            return ("\n" if name == "in_newline" else " ").join(map(_quote, paths) if quoted else paths)
        # Ninja gives an edge with no bindings its file's scope as its own, which then comes before the rule.
        if name in (own := edge.bindings or edge.scope.variables):
            return own[name]
        if name not in edge.rule:
            return edge.scope.variable(name)
        if depth > MAX_NESTING:
            raise UserError(f"{edge.file!r}:{edge.line}: the variables of rule {edge.rule_name!r} form a cycle")
        return self._expand(edge.rule[name], lambda inner: self.value(edge, inner, quoted, depth + 1))

    def _expand(self, text: str, lookup: Callable[[str], str]) -> str:
        if "$" not in text:
            return text
        parts, variables = _template(text)
        filled = list(parts)
        for position in variables:
            filled[position] = lookup(parts[position])
        return self._sources.join(filled)

    def _read(self, name: str, scope: Scope, depth: int) -> None:
        if depth > MAX_NESTING:
            raise UserError(f"{name!r}: includes are nested more than {MAX_NESTING} deep")
        for statement in _statements(self._sources.read(os.path.join(self._directory, name))):
            self.heading = self.heading or statement.comments
            try:
                included = self._apply(statement, scope, name)
            except UserError as error:
                raise UserError(f"{name!r}:{statement.line}: {error}") from None
            if included:
                self._read(*included, depth + 1)

    def _apply(self, statement: _Statement, scope: Scope, file: str) -> tuple[str, Scope] | None:
        """Take in one statement, and give the file that it includes, if any."""
        if not (found := _KEYWORD.match(statement.text)):
            name, value = _binding(statement.text)
            scope.variables[name] = self._expand(value, scope.variable)
            return None
        keyword, rest = found.groups()
        if keyword == "build":
            self.edges.append(self._edge(rest, statement, scope, file))
        elif keyword == "rule":
            scope.rules[rest.strip(" $\n")] = _rule(statement.indented)
        elif keyword == "default":
            self.defaults += self._paths(_tokens(rest), scope.variable)
        elif keyword == "pool":
            depth = self._expand(dict(map(_binding, statement.indented)).get("depth", ""), scope.variable).strip()
            self.pools[rest.strip(" $\n")] = int(depth) if re.fullmatch(r"[0-9]{1,9}", depth) else 0
        else:
            included = self._expand(rest.rstrip(" "), scope.variable)
            return included, scope if keyword == "include" else Scope(scope, {}, {})
        return None

    def _edge(self, text: str, statement: _Statement, scope: Scope, file: str) -> BuildStatement:
        bindings = {name: self._expand(value, scope.variable) for name, value in map(_binding, statement.indented)}
        tokens = _tokens(text)
        if ":" not in tokens[1:-1]:
            raise UserError("expected outputs, a colon and a rule")
        colon = tokens.index(":")
        name = tokens[colon + 1].lstrip("$\n ")
        if (rule := scope.rule(name)) is None:
            raise UserError(f"unknown rule {name!r}")

        def lookup(name: str) -> str:
            return bindings[name] if name in bindings else scope.variable(name)

        sections = (*_split(tokens[:colon], "|"), *_split(tokens[colon + 2 :], "|", "||", "|@"))
        outputs, hidden, inputs, implicit, order_only, validations = (self._paths(part, lookup) for part in sections)
        if not outputs and not hidden:
            raise UserError("expected an output")
        files = outputs, hidden, inputs, implicit, order_only, validations
        return BuildStatement(name, rule, bindings, scope, *files, statement.comments, file, statement.line)

    def _paths(self, tokens: list[str], lookup: Callable[[str], str]) -> list[str]:
        return [canonical(self._expand(token, lookup) if "$" in token else token) for token in tokens]


def canonical(path: str) -> str:
    """Returns a path as Ninja compares it: without `.`, `..` and repeated slashes."""
    if not path:
        raise UserError("empty path")
    if "./" in path or "//" in path or path[-1] in "./":
        return os.path.normpath(path).replace("//", "/")
    return path


def _statements(text: str) -> Iterator[_Statement]:
    current = None
    comments: list[str] = []
    lines = enumerate(text.replace("\r\n", "\n").split("\n"), 1)
    for number, line in lines:
        if not (stripped := line.lstrip(" ")):
            continue
        if stripped[0] == "#":
            comments.append(stripped)
            continue
        if line[-1] == "$":
            line = _continued(line, lines)
        if line[0] == " " and current:
            current.indented.append(line)
            continue
        if current:
            yield current
        current, comments = _Statement(line, number, comments, []), []
    if current:
        yield current


def _continued(line: str, lines: Iterator[tuple[int, str]]) -> str:
    parts = [line]
    while (len(line) - len(line.rstrip("$"))) % 2:
        parts.append(line := next(lines, (0, ""))[1])
    return "\n".join(parts)


def _binding(text: str) -> tuple[str, str]:
    if not (found := _BINDING.match(text)):
        raise UserError(f"expected `name = value`, not {text[:40]!r}")
    return found[1], found[2]


def _rule(lines: list[str]) -> dict[str, str]:
    bindings = dict(map(_binding, lines))
    if unknown := bindings.keys() - _RULE_VARIABLES:
        raise UserError(f"unexpected variable {min(unknown)!r}")
    return bindings


def _tokens(text: str) -> list[str]:
    tokens = _TOKEN.findall(text)
    return [token for token in tokens if not _CONTINUATION.fullmatch(token)] if "\n" in text else tokens


def _split(tokens: list[str], *separators: str) -> list[list[str]]:
    """The tokens before the first separator, and those after each."""
    sections = []
    for separator in reversed(separators):
        position = tokens.index(separator) if separator in tokens else len(tokens)
        sections.append(tokens[position + 1 :])
        tokens = tokens[:position]
    return [tokens, *reversed(sections)]


@lru_cache(maxsize=256)
def _template(text: str) -> tuple[list[str], list[int]]:
    """The parts of a value, and the positions of those that are names of variables."""
    parts = _ESCAPE.split(text)
    variables = []
    for position in range(1, len(parts), 2):
        escape = parts[position]
        if escape.startswith("\n"):
            parts[position] = ""
        elif escape == "^":
            parts[position] = "\n"
        elif len(escape) > 1 or escape in ("_", "-") or (escape.isascii() and escape.isalnum()):
            parts[position] = escape.strip("{}")
            variables.append(position)
        elif escape not in ("$", " ", ":"):
            raise UserError("bad $-escape (a literal $ is written $$)")
    return parts, variables


def _quote(path: str) -> str:
    return "'" + path.replace("'", "'\\''") + "'" if _UNSAFE.search(path) else path
