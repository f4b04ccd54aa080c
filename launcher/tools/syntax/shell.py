"""Splits POSIX shell text into its simple commands, and gives the position of each.

Nothing is evaluated. An expansion stays in its word as it was written, and the commands inside `$(...)` are not listed.
Any text is accepted, in time linear in its length. Text past the limits has no commands, and so is left alone.
"""

import functools
import os
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

MAX_TEXT = 4 << 20  # Linux passes at most 128 KiB in one argument
MAX_NESTING = 200
MAX_DIRECTORY = 4096

_SHELLS = frozenset({"ash", "bash", "dash", "ksh", "mksh", "sh", "zsh"})
_SHELL_FLAGS = re.compile(r"[-+][a-zA-Z]+")
_RESERVED = frozenset({"!", "do", "done", "elif", "else", "esac", "fi", "if", "then", "until", "while", "{", "}"})
_BUILTIN = re.compile(
    r"[.:[]|alias|break|builtin|case|cd|command|continue|declare|echo|eval|exec|exit|export|false|for|function|getopts"
    r"|hash|kill|let|local|popd|printf|pushd|pwd|read|readonly|return|set|shift|source|test|times?|trap|true|type"
    r"|typeset|ulimit|umask|unalias|unset|wait"
)
_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*=")
_TOKEN = re.compile(
    r"""(?>(?:[ \t]|\\\n)*)(?:
        (?P<redirect>[0-9]?(?:<<<|<<-?|>>|[<>]&|<>|>\||[<>]))
      | (?P<plain>(?!\#)[^ \t\n'"\\$`;&|()<>*?[{~]++(?=[ \t\n;&|()<>]|\Z))
      | (?P<operator>&&|\|\||;;|[;&|()\n])
      | (?P<comment>\#[^\n]*|\Z)
      | (?P<word>))""",
    re.VERBOSE,
)
_UNQUOTED = re.compile(r"""[^ \t\n'"\\$`;&|()<>]+""")
_QUOTED = re.compile(r'[^"\\$`]+')
_PATTERN = re.compile(r"[*?[{]|^~")
_BACKTICKS = re.compile(r"`(?:[^`\\]++|\\.)*`?", re.DOTALL)
_SIGNIFICANT = re.compile(r"""\\.|\$[({]|["'`(){}]""", re.DOTALL)


class SimpleCommand(Struct):
    """A program and its arguments."""

    words: list[str]  # with quotes removed; no assignments, redirections or reserved words
    directory: str | None  # where the `cd`s before it lead, as they spell it
    start: int
    end: int
    spans: list[tuple[int, int]]  # where each word stands in the text
    assignments: list[str]  # the NAME=VALUE words before the program
    redirects: list[tuple[str, str]]  # operator and operand
    literal: bool  # the shell expands nothing in it
    then: str = ""  # the operator after it


class _Token(Struct, gc=False):
    kind: str
    text: str
    start: int
    end: int
    literal: bool = True


class _TooDeepError(Exception):
    pass


@functools.lru_cache(maxsize=64)
def simple_commands(text: str) -> list[SimpleCommand]:
    """The commands of a text, in the order in which they are written. Callers share the result."""
    if len(text) > MAX_TEXT:
        return []
    try:
        return [command for command in _commands(text) if command.words or command.assignments or command.redirects]
    except _TooDeepError:
        return []


def script_position(argv: Sequence[str]) -> int | None:
    """The index of TEXT in `sh [OPTIONS] -c TEXT`."""
    if not argv or argv[0].rpartition("/")[2] not in _SHELLS:
        return None
    position, has_script = 1, False
    while position < len(argv) and _SHELL_FLAGS.fullmatch(flags := argv[position]):
        has_script |= "c" in flags
        position += 2 if flags[-1] in "oO" else 1
    return position if has_script and position < len(argv) else None


def script_of(argv: Sequence[str]) -> str | None:
    """The TEXT of `sh -c TEXT`."""
    position = script_position(argv)
    return None if position is None else argv[position]


def plain_command(argv: Sequence[str], cwd: str) -> tuple[tuple[str, ...], str]:
    """The one command that `sh -c ": && cd DIRECTORY && COMMAND && :"` amounts to, or else what was given."""
    given = tuple(argv), cwd
    if len(argv) != 3 or argv[1] != "-c" or script_position(argv) != 2:
        return given
    commands = simple_commands(argv[2])
    if not commands or not _only_chained(commands, argv[2]):
        return given
    *moves, last = [command for command in commands if command.words != [":"]] or commands[:1]
    if _BUILTIN.fullmatch(last.words[0]) or not all(map(_is_plain_move, moves)):
        return given
    return tuple(last.words), directory_of(last, cwd)


def directory_of(command: SimpleCommand, cwd: str) -> str:
    """Where a command runs, if its shell starts in `cwd`."""
    return cwd if command.directory is None else os.path.normpath(os.path.join(cwd, command.directory))


def _only_chained(commands: list[SimpleCommand], text: str) -> bool:
    """Whether the text is literal commands joined by `&&`, and nothing else."""
    if any(command.assignments or command.redirects or not command.literal for command in commands):
        return False
    starts = [*(command.start for command in commands), len(text)]
    ends = [0, *(command.end for command in commands)]
    between = [text[end:start].strip(" \t") for end, start in zip(ends, starts, strict=True)]
    return between == ["", *["&&"] * (len(commands) - 1), ""]


def _is_plain_move(command: SimpleCommand) -> bool:
    """A `cd` that the shell and the kernel take alike. They differ on `..` after a symlink."""
    words = command.words
    return len(words) == 2 and words[0] == "cd" and words[1][:1] not in "-" and ".." not in words[1].split("/")


def _commands(text: str) -> Iterator[SimpleCommand]:
    directories: list[str | None] = [None]  # one for each open subshell
    tokens: list[_Token] = []
    for token in _tokens(text):
        if token.kind != "operator":
            if tokens or text[token.start : token.end] not in _RESERVED:
                tokens.append(token)
            continue
        if tokens:
            command = _assemble(text, tokens, directories[-1], token.text)
            directories[-1] = _directory_after(command)
            tokens = []
            yield command
        if token.text == "(":
            directories.append(directories[-1])
            if len(directories) > MAX_NESTING:
                raise _TooDeepError
        elif token.text == ")" and len(directories) > 1:
            directories.pop()


def _assemble(text: str, tokens: list[_Token], directory: str | None, then: str) -> SimpleCommand:
    command = SimpleCommand([], directory, tokens[0].start, tokens[-1].end, [], [], [], True, then)
    redirect = None
    for token in tokens:
        word = token.text
        command.literal &= token.literal
        if token.kind == "redirect":
            redirect = word
        elif redirect:
            command.redirects.append((redirect, word))
            redirect = None
        elif not command.words and _ASSIGNMENT.match(text, token.start):
            command.assignments.append(word)
        else:
            command.words.append(word)
            command.spans.append((token.start, token.end))
    command.literal &= redirect is None
    return command


def _directory_after(command: SimpleCommand) -> str | None:
    if command.words[:1] != ["cd"] or command.then in ("|", "&"):
        return command.directory
    operands = [word for word in command.words[1:] if word not in ("-L", "-P", "--")]
    directory = os.path.join(command.directory or "", operands[0] if operands else "~")
    if len(directory) > MAX_DIRECTORY:
        raise _TooDeepError
    return directory


def _tokens(text: str) -> Iterator[_Token]:
    """Words, redirections and operators. The last is always an empty operator."""
    position, redirect = 0, ""
    delimiters: list[str] = []  # of the here-documents that begin on the next line
    while position < len(text) and (found := _TOKEN.match(text, position)):
        kind = found.lastgroup or ""
        start, position = found.span(kind)
        if kind == "comment":
            continue
        token = _word(text, start) if kind == "word" else _Token(kind, found[kind], start, position)
        position = token.end
        if redirect in ("<<", "<<-"):
            delimiters.append(token.text)
        redirect = token.text.lstrip("0123456789") if kind == "redirect" else ""
        if delimiters and kind == "operator" and token.text == "\n":
            position = _after_documents(text, position, delimiters)
            delimiters = []
        yield token
    yield _Token("operator", "", len(text), len(text))


def _after_documents(text: str, position: int, delimiters: list[str]) -> int:
    for delimiter in delimiters:
        while position < len(text):
            start, position = position, text.find("\n", position) + 1 or len(text)
            if text[start:position].strip("\t\n") == delimiter:
                break
    return position


def _word(text: str, start: int) -> _Token:
    """A word that has quotes, escapes, patterns or expansions."""
    parts = []
    position, literal, quoted = start, True, False
    while position < len(text):
        character, end = text[position], position + 1
        if run := (_QUOTED if quoted else _UNQUOTED).match(text, position):
            part, end = run[0], run.end()
            literal &= quoted or not _PATTERN.search(part)
        elif character == '"':
            part, quoted = "", not quoted
        elif character == "'":
            end = text.find("'", end) + 1
            literal &= end > 0
            part, end = (text[position + 1 : end - 1], end) if end else (text[position + 1 :], len(text))
        elif character == "\\":
            part, end = _escaped(text[end : end + 1], quoted), min(end + 1, len(text))
        elif character in "$`":
            end = _expansion_end(text, position)
            part, literal = text[position:end], False
        else:
            break
        parts.append(part)
        position = end
    return _Token("word", "".join(parts), start, position, literal and not quoted)


def _escaped(character: str, quoted: bool) -> str:
    if character == "\n":
        return ""
    return f"\\{character}" if not character or (quoted and character not in '"$\\`') else character


def _expansion_end(text: str, position: int) -> int:
    """The end of the backticks, `$(...)`, `${...}` or bare `$` that begins here."""
    if backticks := _BACKTICKS.match(text, position):
        return backticks.end()
    if text[position : position + 2] not in ("$(", "${"):
        return position + 1
    closers: list[str] = []
    while found := _SIGNIFICANT.search(text, position):
        mark, position = found[0], found.end()
        if closers and mark == closers[-1]:
            closers.pop()
        elif mark in ("$(", "${", '"', "`") or (mark == "(" and closers[-1] == ")"):
            closers.append({"(": ")", "{": "}"}.get(mark[-1], mark))
        elif mark == "'" and closers[-1] != '"':
            position = text.find("'", position) + 1 or len(text)
        if not closers:
            return position
        if len(closers) > MAX_NESTING:
            raise _TooDeepError
    return len(text)
