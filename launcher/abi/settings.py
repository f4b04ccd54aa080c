"""Lists the macros and flags that all objects of a link must agree on, and finds where they are set."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from launcher.abi.facts import Fact
from launcher.errors import UserError
from launcher.tools.syntax.directives import logical_lines

VARIABLE = "INKDRY_ABI"
ON = "on"
STRING_ABI = "_GLIBCXX_USE_CXX11_ABI"
LIBSTDCXX = "/bits/c++config.h"

_RECORD = r"\b(?:struct|class|union)\b[^;(){}]{0,200}\{"
_STRINGS = r"\w*string|\w*stringstream|list|filesystem::path"
_CONTAINERS = r"bitset|deque|(?:forward_)?list|(?:unordered_)?(?:multi)?(?:map|set)|(?:priority_)?queue|stack|vector"


class Setting(Struct, frozen=True):
    name: str  # a macro, or a flag
    changes: str = "layout or inline code"
    default: str = ""
    uses: str = ""  # a pattern for the code that depends on it; by default, the macro's name
    reads: str = ""  # the end of a header's path, without which it means nothing to a compile
    presence: bool = False  # any definition turns it on
    proof: str = ""  # the end of the path of a header that is read only when it is on
    signs: dict[str, tuple[bytes, ...]] = {}  # for each value, the parts of symbols that give it away

    @property
    def is_flag(self) -> bool:
        return self.name.startswith("-")

    def value(self, text: str) -> str:
        """The value that a definition gives. To `#if`, a macro that is 0 and one that is undefined are the same."""
        return ON if self.presence else text if self.default or text != "0" else ""

    def spelled(self, value: str) -> str:
        if not value:
            return f"without {self.name}"
        return f"with {self.name}" if value == ON else f"with {self.name}={value}"


TABLE = (
    Setting("-fpack-struct", "the layout of structures", uses=_RECORD),
    Setting(
        "-fshort-enums",
        "the size of enumerations",
        uses=r"\benum\s+\w+\s*\{|\btypedef\s+enum\s*\{|\benum\s*\{[^{}]*\}\s*\w",
    ),
    Setting("-fshort-wchar", "the size of wchar_t", uses=r"\bwchar_t\b"),
    Setting(
        "LLVM_ENABLE_ABI_BREAKING_CHECKS",
        "the layout of LLVM's classes",
        default="0",
        signs={"1": (b"EnableABIBreakingChecksE",), "0": (b"DisableABIBreakingChecksE",)},
    ),
    Setting(
        "_GLIBCXX_DEBUG",
        "the layout of the standard containers",
        uses=rf"\bstd::(?:{_CONTAINERS})\b|\busing namespace std\b",
        reads=LIBSTDCXX,
        presence=True,
        proof="/debug/macros.h",
        signs={ON: (b"St7__debug",)},
    ),
    Setting(
        STRING_ABI,
        "the layout of std::string and std::list",
        default="1",
        uses=rf"\bstd::(?:{_STRINGS})\b|\busing namespace std\b",
        reads=LIBSTDCXX,
        signs={"1": (b"St7__cxx11",), "0": (b"_ZNSs", b"_ZNKSs")},
    ),
)

_ENTRY = re.compile(r"(?P<macro>[A-Za-z_]\w*)(?:=(?P<default>\S*))?|(?P<flag>-[A-Za-z][\w+-]*)=?", re.ASCII)
_COMMENT = re.compile(r"""("(?:[^"\\\n]|\\.){0,999}")|//[^\n]*|/\*.*?(?:\*/|\Z)""", re.DOTALL)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(if\w*|el\w+|endif|define|undef)\b[ \t]*(.*)", re.MULTILINE)
_UNLESS_DEFINED = re.compile(r"ifndef (\w+)|if ! ?defined[ (]+(\w+)[ )]*")
_PROTOTYPE = re.compile(r"^(?!static|using)\w[^\n{}=]*\)\s*;", re.MULTILINE)


def table(extra: str) -> tuple[Setting, ...]:
    """The built-in settings, and the user's `extra` entries: `MACRO`, `MACRO=DEFAULT` or `-flag`."""
    settings = {setting.name: setting for setting in TABLE}
    for entry in re.findall(r"[^\s,:;]+", extra):
        if not (found := _ENTRY.fullmatch(entry.removeprefix("-D"))):
            raise UserError(f"{VARIABLE} has {entry!r}, which is none of MACRO, MACRO=DEFAULT and -flag")
        name = found["macro"] or found["flag"].replace("no-", "", found["flag"][2:5] == "no-")
        settings.setdefault(name, Setting(name, default=found["default"] or "", uses=_RECORD if found["flag"] else ""))
    return tuple(settings.values())


def mentioned(settings: Sequence[Setting], text: str) -> list[Setting]:
    """The settings that the text of some commands may set."""
    return [one for one in settings if one.name in text or (one.is_flag and _negated(one.name) in text)]


def given(setting: Setting, argv: Sequence[str]) -> str | None:
    """The value that a compiler's arguments give, of which the last counts."""
    value, name = None, setting.name
    for word in plain_words(argv):
        option, equals, text = word.partition("=")
        if option == name and setting.is_flag:
            value = text or ON
        elif option == _negated(name) and setting.is_flag:
            value = ""
        elif option == f"-D{name}":
            value = setting.value(text if equals else "1")
        elif option == f"-U{name}":
            value = None
    return value


def plain_words(argv: Sequence[str]) -> Iterator[str]:
    """Arguments without what only passes them on, and with `-D NAME` as one word."""
    words = (
        part
        for word in argv
        if word not in ("-Xclang", "-Xpreprocessor", "-Xcompiler")
        for part in (word.split(",")[1:] if word.startswith(("-Wp,", "-Xcompiler=")) else [word])
    )
    for word in words:
        yield word + next(words, "") if word in ("-D", "-U") else word


def settings_in(settings: Sequence[Setting], text: str, is_source: bool) -> Fact:
    """Find which settings a file defines, and which it depends on. In a source, only the prototypes count."""
    code = _COMMENT.sub(lambda found: '""' if found[1] else " ", logical_lines(text.encode()).decode())
    exposed = "\n".join(_PROTOTYPE.findall(code)) if is_source else code
    uses = tuple(one.name for one in settings if re.search(one.uses or rf"\b{one.name}\b", exposed))
    macros = {one.name: one for one in settings if one.name in code}
    defines, defaults, conditional = {}, {}, set()
    for name, value, conditions in _definitions(code) if macros else ():
        if name not in macros:
            continue
        if not conditions:
            defines[name] = macros[name].default if value is None else macros[name].value(value)
        elif value is not None and conditions == [name]:
            defaults[name] = macros[name].value(value)
        elif value is not None:
            conditional.add(name)
    return Fact(defines=defines, defaults=defaults, conditional=tuple(sorted(conditional)), uses=uses)


def _definitions(code: str) -> Iterator[tuple[str, str | None, list[str]]]:
    """Each #define and #undef, with the conditions around it other than an include guard or a test for C++.

    No condition is evaluated. One that only asks whether a macro is undefined is given as that macro, any other as "".
    """
    conditions: list[str | None] = []
    for number, (keyword, rest) in enumerate(_DIRECTIVE.findall(code)):
        name, *value = rest.split(None, 1) or [""]
        if keyword.startswith("if"):
            unless = _UNLESS_DEFINED.fullmatch(line := " ".join((keyword, *rest.split())))
            conditions.append(None if line == "ifdef __cplusplus" else (unless[1] or unless[2]) if unless else "")
        elif keyword.startswith(("el", "endif")):
            conditions[-1:] = [""] * (keyword != "endif")
        else:
            text = "".join(value).strip() if keyword == "define" else None
            yield name, text, [condition for condition in conditions if condition is not None]
            if conditions == [name] and number == 1:
                conditions = [None]


def _negated(flag: str) -> str:
    return f"{flag[:2]}no-{flag[2:]}"
