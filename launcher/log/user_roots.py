"""Reads the roots that a user names: `INKDRY_ROOTS=SDK=/opt/sdk:LLVM=/home/me/llvm`."""

import os
import re
from collections.abc import Mapping

from launcher.errors import UserError
from launcher.log.roots import Roots

# A colon separates roots only before the next `NAME=`, so that a directory may hold one.
_SEPARATOR = re.compile(r"[:;,\n](?=\s*[\w-]+\s*=)")
_NAME = re.compile(r"[A-Z][A-Z0-9_]*")


def with_user_roots(roots: Roots, env: Mapping[str, str], relative_to: str = "") -> Roots:
    """Add the roots of INKDRY_ROOTS. Naming SOURCE or BUILD replaces the directory that inkdry found.

    Only a remote action, which cannot know where it will run, may give them `relative_to` a directory.
    """
    entries = [entry for entry in _SEPARATOR.split(env.get("INKDRY_ROOTS", "").strip(":; \t\r\n")) if entry]
    if not entries:
        return roots
    named: dict[str, str] = {}
    for name, directory in (_root(entry, env, relative_to) for entry in entries):
        if named.setdefault(name, directory) != directory:
            raise UserError(f"INKDRY_ROOTS names {name} twice")
    real = {name: os.path.realpath(directory) for name, directory in named.items()}
    directories = roots.directories | real
    kept = {alias: name for alias, name in roots.aliases.items() if directories[name] == roots.directories[name]}
    return Roots(directories, kept | {directory: name for name, directory in named.items() if directory != real[name]})


def _root(entry: str, env: Mapping[str, str], relative_to: str) -> tuple[str, str]:
    name, _, directory = (part.strip() for part in entry.partition("="))
    if not _NAME.fullmatch(name.upper()) or not directory:
        raise UserError(f"INKDRY_ROOTS: {entry!r} is not NAME=DIRECTORY, as in SDK=/opt/sdk:LLVM=/opt/llvm")
    if directory.partition("/")[0] == "~":
        directory = env.get("HOME", "~") + directory[1:]
    directory = os.path.join(relative_to, directory)
    if not directory.startswith("/") or not os.path.normpath(directory).strip("/"):
        raise UserError(f"INKDRY_ROOTS: {name} must be an absolute directory other than /, not {directory!r}")
    return name.upper(), os.path.normpath(directory)
