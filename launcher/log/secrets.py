"""Replaces the values of secret-named variables and definitions with `${secret.NAME}`, and puts them back.

A name alone does not make a secret: compilers are full of tokens, keys and passes. So the value decides as well.

| The value | Is replaced |
|---|---|
| Empty, very short, a switch, a small number, a path, a source's name, a reference to a variable | Nowhere |
| Like `hunter2` or `ghp_x7Kq...`: letters with digits or signs, or very long | Wherever it occurs |
| A plain word of 8 characters or more, such as `postgres` | Where it stands alone, but not in a path |
| A shorter word | In the definition of a password or a secret |
"""

import functools
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

import msgspec

from launcher.errors import UserError
from launcher.log.history.state_location import private

_STRONG = ("token", "secret", "password", "passwd", "passphrase", "credential", "apikey", "accesskey", "privatekey")
_WEAK = ("key", "pass", "auth", "cookie", "pwd", "pat")  # these count as a name's last word only
_STRONG_WORD = re.compile(rf"(?:{'|'.join(_STRONG)})s?\d*$")
_GUARDED = frozenset(  # before a weak word, these leave no doubt
    """access admin api app auth basic client db deploy encryption ftp gpg keystore license master mysql private proxy
    registry root signing smtp sql ssh user""".split()  # noqa: SIM905
)
_PUBLIC = frozenset(("cache", "pub", "public"))
# After these, the name is about a secret or a token, and does not hold one.
_ABOUT = frozenset(
    """bits cflags cmd command count def dep deps dir directory dirs endpoint enum env file filename files flags format
    h hdr hdrs header headers helper inc kind kinds len length lib libs limit list max min mode name names obj objects
    objs path prefix prompt provider size sock socket source sources src srcs store suffix target targets test tests
    tool type types uri url user username var version""".split()  # noqa: SIM905
)
_WORDS = re.compile(r"[A-Z]+\d*(?![a-z])|[A-Z]?[a-z]+\d*|\d+")

_INNOCENT = re.compile(
    r".{0,3}|[-+]?[\d.]{1,7}[uUlL]*|0x[\da-fA-F]{1,8}[uUlL]*|(?i:true|false|none|null|default|enabled|disabled|required)"
    r"|.*-NOTFOUND|\$[({].*|\$\w+|`.*|-.*|@\w+@|(?:\.{1,2}|~)/.*|.*\$\{secret\..*"
    r"|[\w./+-]+\.(?:[cho]|cc|cpp|cxx|hpp|inc|def|td|txt|json|pem|key|py|sh|so|a)(?:\s.*)?",
    re.DOTALL,
)
_PLAIN_WORDS = re.compile(r"(?:[A-Z]?[a-z]{1,12}|[A-Z]{1,12})(?:[A-Z][a-z]{2,12}|[-_.: ]+[A-Za-z]{1,12})*")
_UNGUESSABLE = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{12}")
_SHORTEST_RANDOM, _SHORTEST_WORD = 6, 8
_MOST_VALUES = 1000  # past these, new ones are replaced in their definitions only

# What follows the name in NAME=VALUE, -DNAME:STRING=VALUE, -DNAME=\"VALUE\" and --name VALUE.
_ASSIGNED = re.compile(
    r"""(?P<rest>[\w-]{0,64}+)(?::[A-Z]{4,13})?(?P<sign>[:?+]?=| +(?=[^-=]))"""
    r"""(?:(?:\\*["'])++(?P<quoted>[^"'\n]{1,4096}?)\\*["']|(?P<bare>[^\s"'\\;&|<>()`]+))"""
)
# These show a secret by their form, wherever its value came from.
_HEADER = re.compile(r"(?i:(?:authorization|-token|-key): +(?:\w+ )?)(?=[\w.+/~-]{0,64}\d)([\w.+/=~-]{12,})")
_IN_URL = re.compile(r"""://[^\s/:@]{1,256}:([^\s/@"'$]{4,})@""")
_OPTION = re.compile(r"(?:-D|--)([\w-]+)(?::[A-Z]+)?=(.*)", re.DOTALL)
_NAME_END = re.compile(r"[\w-]*\Z", re.ASCII)
_HINTS = (*_STRONG, *(f"{word}{sign}" for word in _WEAK for sign in "=:"))
_PLACEHOLDER = re.compile(r"\$\{secret\.(\w+)\}")
_CACHE_ENTRY = re.compile(r"^([\w-]+):[A-Z]+=(.*?)\r?$", re.MULTILINE)
_PASTED_FILE = "CMakeFiles/inkdry-pasted"
_BUILD_FILES = (".ninja", ".make", "link.txt", ".rsp")


class _Pasted(msgspec.Struct):
    """How to find a value again in a generated build file, which a new configuration may have rearranged."""

    name: str
    file: bytes
    before: bytes
    size: int
    checksum: int


class MissingSecret(UserError):
    def __init__(self, name: str) -> None:
        super().__init__(f"the log hides the value of {name}: set {name} in the environment")
        self.name = name


class Secrets:
    """The secret values that have been seen so far."""

    def __init__(self, variables: Mapping[str, str] | None = None) -> None:
        self._names: dict[str, str] = {}  # by value
        self._values: dict[str, str] = {}  # each with the part of it that no quoting changes
        self._in_paths: dict[str, str] = {}  # those of them that are hidden in paths too
        self._paths_are_settled = False
        self.learn(variables or {})

    def learn(self, variables: Mapping[str, str]) -> None:
        for name in _secret_names(tuple(variables)):
            self._add(name, variables[name].strip().strip("\"'"))

    def learn_argument(self, word: str) -> None:
        """In `-DNAME=two words`, which a shell has already unquoted, the value is all the rest."""
        if found := _OPTION.fullmatch(word):
            self.learn({found[1]: found[2]})

    def learn_definitions(self, text: str) -> None:
        for name, start, end in _definitions(text):
            self._add(name, text[start:end])

    def hide(self, text: str) -> str:
        """For commands and messages. A definition in the text is learned as well."""
        self.learn_definitions(text)
        text = self._replace(self._values, text)
        parts: list[str] = []
        done = 0
        for name, start, end in _definitions(text):
            parts += text[done:start], _placeholder(name)
            done = end
        return "".join([*parts, text[done:]]) if parts else text

    def keep_file_names(self, paths: Iterable[str]) -> None:
        """Stop hiding, in paths, each value that could be a name and is in one of these, as when a password is the
        name of the project. Otherwise the log would name files that do not exist."""
        if doubtful := [value for value in self._in_paths if not _UNGUESSABLE.search(value)]:
            text = "\n".join(paths)
            for value in filter(text.__contains__, doubtful):
                del self._in_paths[value]

    def hide_in_path(self, path: str) -> str:
        """For paths and ids. One that changed its spelling halfway through a log would name another file, so values
        that are learned after the first call do not count here."""
        self._paths_are_settled = True
        return self._replace(self._in_paths, path)

    def occur_in(self, text: str) -> bool:
        return bool(_pattern_for(self._values, text).search(text)) or any(_definitions(text))

    def occur_in_paths(self, text: bytes) -> bool:
        """Whether `hide_in_path` would change any part of a text."""
        self._paths_are_settled = True
        decoded = os.fsdecode(text) if self._in_paths else ""
        return bool(_pattern_for(self._in_paths, decoded).search(decoded))

    def _replace(self, values: dict[str, str], text: str) -> str:
        return _pattern_for(values, text).sub(self._placeholder_of, text)

    def _placeholder_of(self, found: re.Match[str]) -> str:
        names = self._names
        bare = found[0].replace("\\", "")
        name = names.get(found[0]) or next(name for value, name in names.items() if value.replace("\\", "") == bare)
        return _placeholder(name)

    def _add(self, name: str, value: str) -> None:
        if value in self._names or len(self._names) >= _MOST_VALUES or not _is_secret(name, value):
            return
        if _is_random(value) or len(value) >= _SHORTEST_WORD:
            self._names[value] = name
            self._values[value] = max(re.findall(r"[^\W_]*", value), key=len)
            if not self._paths_are_settled and _is_random(value) and len(value) >= _SHORTEST_WORD:
                self._in_paths[value] = self._values[value]


def is_secret_name(name: str) -> bool:
    return _strength(name) > 0


def secrets_of_cmake(build: str) -> dict[str, str]:
    """The secret-named variables of a build directory's CMake cache, and those that `note_pasted_secrets` found."""
    text = os.fsdecode(_content(os.path.join(build, "CMakeCache.txt")))
    starts = {text.rfind("\n", 0, place) + 1 for place in _hints(text)}
    entries = filter(None, (_CACHE_ENTRY.match(text, start) for start in sorted(starts)))
    return _pasted_secrets(build) | {entry[1]: entry[2] for entry in entries if is_secret_name(entry[1])}


def note_pasted_secrets(build: str, env: Mapping[str, str]) -> None:
    """Note where CMake has pasted secrets of its environment into the build files, for builds that run without them."""
    variables = _pasted_secrets(build) | {name: env[name] for name in _secret_names(tuple(env))}
    sought = {name: os.fsencode(value) for name, value in variables.items() if _is_secret(name, value)}
    found = []
    for directory, _, names in os.walk(build) if sought else ():
        for path in (os.path.join(directory, name) for name in names if name.endswith(_BUILD_FILES)):
            text, file = _content(path), os.fsencode(os.path.relpath(path, build))
            for name, value in list(sought.items()):
                if (start := text.find(value)) >= 0:
                    before = text[max(start - 3, 0) : start]
                    found.append(_Pasted(name, file, before, len(sought.pop(name)), zlib.crc32(value)))
    if found:
        with suppress(OSError), open(os.path.join(build, _PASTED_FILE), "wb", opener=private) as notes:
            notes.write(msgspec.json.encode(found))


def _pasted_secrets(build: str) -> dict[str, str]:
    found = {}
    with suppress(ValueError, OverflowError, msgspec.MsgspecError):
        for one in msgspec.json.decode(_content(os.path.join(build, _PASTED_FILE)), type=list[_Pasted]):
            text = _content(os.path.join(build, os.fsdecode(one.file)))
            for value in re.findall(b"%s(?=(.{%d}))" % (re.escape(one.before), one.size), text):
                if zlib.crc32(value) == one.checksum:
                    found[one.name] = os.fsdecode(value)
    return found


def _content(path: str) -> bytes:
    with suppress(OSError), open(path, "rb") as file:
        return file.read()
    return b""


def hidden_names(text: str) -> list[str]:
    return _PLACEHOLDER.findall(text)


def reveal(text: str, env: Mapping[str, str]) -> str:
    """Put the hidden values back from an environment."""

    def value(found: re.Match[str]) -> str:
        if not env.get(found[1]):
            raise MissingSecret(found[1])
        return env[found[1]]

    return _PLACEHOLDER.sub(value, text) if "${secret." in text else text


def _placeholder(name: str) -> str:
    return "${secret." + re.sub(r"\W", "_", name, flags=re.ASCII) + "}"


@functools.lru_cache(maxsize=4096)
def _strength(name: str) -> int:
    """2 if the name suggests a secret by itself, 1 if it may, and otherwise 0."""
    words = [word.lower() for word in _WORDS.findall(name)]
    if not words or words[-1] in _ABOUT:
        return 0
    if any(map(_STRONG_WORD.search, words)) or _STRONG_WORD.search("".join(words)):
        return 2
    if words[-1] not in _WEAK or name.lower() == "pwd" or _PUBLIC.intersection(words):
        return 0
    return 2 if _GUARDED.intersection(words[:-1]) else 1


@functools.lru_cache(maxsize=64)
def _secret_names(names: tuple[str, ...]) -> list[str]:
    return sorted(filter(is_secret_name, names))


def _is_secret(name: str, value: str) -> bool:
    if not _strength(name) or _INNOCENT.fullmatch(value):
        return False
    if value.startswith("/") and os.path.isdir("/" + value.split("/")[1]):
        return False
    if _strength(name) == 1:  # it may be a pass of a compiler, or the key of a table
        return bool(_UNGUESSABLE.search(value))
    return _is_random(value) or len(value) >= _SHORTEST_WORD or not re.search("(?i)token|key", name)


def _is_random(value: str) -> bool:
    if len(value) >= 2 * _SHORTEST_WORD and value.isalpha():
        return True
    return len(value) >= _SHORTEST_RANDOM and not _PLAIN_WORDS.fullmatch(value)


def _pattern_for(values: dict[str, str], text: str) -> re.Pattern[str]:
    """Only for the values that a text may hold, since one pattern for hundreds is slow to compile and to run."""
    return _pattern_of(tuple([value for value, part in values.items() if part in text]))


@functools.lru_cache(maxsize=256)
def _pattern_of(values: tuple[str, ...]) -> re.Pattern[str]:
    """A shell's backslashes may stand before any sign."""

    def spelled(value: str) -> str:
        escaped = "".join(part if part.isalnum() else rf"\\*{re.escape(part)}" for part in value).removeprefix(r"\\*")
        return escaped if _is_random(value) else rf"(?<![\w/.-]){escaped}(?![\w/-]|\.\w)"

    return re.compile("|".join(map(spelled, sorted(values, key=len, reverse=True))) or r"\A(?!)")


def _hints(text: str) -> list[int]:
    """Where a secret's name may be. Searching for plain words is many times faster than a regular expression."""
    lower = text.lower() if text.isascii() else text.encode("ascii", "replace").decode().lower()
    places = []
    for hint in filter(lower.__contains__, _HINTS):
        place = -1
        while (place := lower.find(hint, place + 1)) >= 0:
            places.append(place)
    return sorted(places)


def _definitions(text: str) -> Iterator[tuple[str, int, int]]:
    """The name of each secret that a text defines, and where its value starts and ends."""
    found = list(_assignments(text))
    if ": " in text:
        found += (("HTTP_TOKEN", *one.span(1)) for one in _HEADER.finditer(text))
    if "://" in text:
        found += (("URL_PASSWORD", *one.span(1)) for one in _IN_URL.finditer(text))
    done = 0
    for name, start, end in sorted(found, key=lambda definition: definition[1]):
        if start >= done:
            done = end
            yield name, start, end


def _assignments(text: str) -> Iterator[tuple[str, int, int]]:
    done = 0
    for place in _hints(text) if "=" in text or "--" in text else ():
        if place < done or not (found := _ASSIGNED.match(text, place)):
            continue
        before = _NAME_END.search(text, max(place - 64, done), place)
        word = (before[0] if before else "") + found["rest"]
        name = word.removeprefix("-D").lstrip("-")
        start, end = found.span("quoted" if found["quoted"] else "bare")
        if "=" not in found["sign"] and not (word.startswith("--") and _is_random(text[start:end])):
            continue
        if _is_secret(name, text[start:end]):
            done = end
            yield name, start, end
