"""Classifies paths by name: link inputs, the C and C++ runtimes, and toolchain headers."""

import functools
import posixpath
import re
from collections.abc import Iterator

from launcher.log.records import Action, Version
from launcher.tools.options.compilers import SUFFIXES
from launcher.tools.programs import family_of
from launcher.tools.wrappers import unwrap

_LINKABLE = re.compile(r"\.(?:a|lib|lo|o|obj|rlib|(?P<shared>so(?:\.[0-9][\w.]*)?))$")
_RUNTIME = re.compile(
    r"/(?:\w*crt\w*|clang_rt\.[\w.-]+|ld-[\w.-]+|lib(?:anl|atomic|c|c\+\+(?:abi|fs|experimental)?|c_nonshared"
    r"|clang_rt\.[\w.-]+|dl|gcc(?:_eh|_s)?|gcov|gfortran|g?omp|(?:a|hwa|l|t|ub)san(?:_preinit)?|m|mvec|pthread"
    r"|quadmath|resolv|rt|ssp\w*|stdc\+\+(?:fs|_nonshared)?|supc\+\+|unwind|util)(?:-[0-9.]+)?)\.(?:a|o|so[0-9.]*)$"
)
_LIBC = """
    aio alloca ar argp assert byteswap complex ctype dirent dlfcn elf endian err errno error execinfo fcntl features
    features-time64 fenv fnmatch fts ftw getopt glob grp iconv ifaddrs inttypes langinfo libgen libintl limits link
    locale malloc math memory mqueue netdb obstack paths poll printf pthread pwd regex resolv sched search semaphore
    setjmp signal spawn stdc-predef stdint stdio stdio_ext stdlib string strings syscall sysexits syslog termios tgmath
    threads time uchar ucontext unistd utime utmp wait wchar wctype wordexp
"""
_TOOLCHAIN_HEADER = re.compile(
    r"/include/(?:[\w.-]+/)?c\+\+/|/lib(?:64|exec)?/(?:gcc(?:-cross)?|clang)/"
    r"|^/(?:.*/)?(?:usr|[\w.]+-[\w.]+-[\w.-]+)/include/(?:[\w.]+-[\w.-]+/)?"
    rf"(?:(?:arpa|asm|asm-generic|bits|gnu|linux|net|netinet|sys)/|(?:{'|'.join(_LIBC.split())})\.h$)"
)
_NO_TEXT = re.compile(r"^/(?:etc|proc|sys|usr/share/locale|usr/lib/locale)/|\.(?:gch|pch|pcm|gcm|so(?:\.[0-9.]+)?)$")
_SOURCES = tuple(suffix for language, text in SUFFIXES.items() if "header" not in language for suffix in text.split())
_NAMED_LIBRARY = re.compile(r"(?:^|[\s,'\"])-(?:l|-library=)\s*([^\s,:'\"]+)|([^\s,/:='\"]+\.so\b[\w.]*)")


@functools.cache
def is_toolchain_header(path: str) -> bool:
    """Whether a header belongs to a compiler, or to the C or C++ library. Those work with every compiler."""
    return bool(_TOOLCHAIN_HEADER.search(path))


def is_own_text(path: str) -> bool:
    """Whether an input of a compile may be a source or a header, other than the toolchain's."""
    return not is_toolchain_header(path) and not _NO_TEXT.search(path)


def is_source(path: str) -> bool:
    return path.endswith(_SOURCES)


def is_compiler(path: str) -> bool:
    """Whether a program is a driver of GCC or Clang. GCC's `cc1` only looks like a `cc` with a version."""
    return family_of(path) in ("gcc", "clang") and not path.endswith("/cc1")


def link_inputs(action: Action) -> Iterator[Version]:
    """The objects and libraries that a link or an archiver read, without the runtime's.

    A shared library counts if the command names it. The others were loaded by the tools, or by a named one.
    """
    named = None
    for version in action.inputs:
        if (found := _LINKABLE.search(version.path)) and not (version.path[0] == "/" and _RUNTIME.search(version.path)):
            if found["shared"] and named is None:
                named = _named_libraries(action)
            if not found["shared"] or _stem(version.path) in (named or ()):
                yield version


def tool_name(action: Action) -> tuple[str, str]:
    """The program as its command spells it, behind any wrappers, and where that spelling was looked up."""
    command = action.command
    name = "".join(command.argv[unwrap(command.argv, "/").position :][:1])
    return name, "" if name.startswith(("/", "$")) else command.cwd if "/" in name else command.env.get("PATH", "")


def _named_libraries(action: Action) -> set[str]:
    named = {f"lib{short}" if short else _stem(file) for short, file in _NAMED_LIBRARY.findall(action.text)}
    links = [(_stem(link), _stem(text)) for link, text in action.links.items()]
    while further := {text for link, text in links if link in named} - named:
        named |= further
    return named


def _stem(path: str) -> str:
    return posixpath.basename(path).rsplit(".so", 1)[0]
