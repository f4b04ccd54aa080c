"""Sets up a directory through which distccd runs its compilers under the launcher."""

import ipaddress
import os
import pwd
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
from plumbum import local

from launcher.errors import UserError
from launcher.log.history.state_location import STATE_NAME
from launcher.log.history.worker_dir import ASKED_FOR, SETTINGS, SMALLEST_LIMIT, Settings
from launcher.native import launcher_path
from launcher.tools.programs import family_of
from launcher.tools.wrappers import WRAPPERS

_COMMANDS = "commands"  # distccd runs the line whose base name the client asked for, and refuses any other
_SIZE = re.compile(r"\s*(\d{1,15}(?:\.\d+)?)\s*(?:([KMGT])i?)?B?\s*", re.IGNORECASE)
_DAEMON_USERS = ("distccd", "distcc", "nobody")


class Node(msgspec.Struct, frozen=True):
    directory: str
    name: str
    user: str
    compilers: dict[str, str]  # the name that clients ask for: the program
    environment: dict[str, str]
    command: tuple[str, ...]  # starts the daemon


def set_up(directory: str, settings: Settings, programs: Sequence[str], user: str | None, allow: Sequence[str]) -> Node:
    """Check every argument, and only then write the node. A second run replaces the first, and keeps the logs."""
    directory = os.path.abspath(directory)
    installed = dict(_installed_compilers(directory))
    compilers = _with_triples(dict(map(_compiler, programs)), installed) if programs else installed
    account = _account(user)
    if not compilers:
        raise UserError("no GCC or Clang is on PATH: name the compilers after the directory")
    if re.search(r"[\r\n]", directory):
        raise UserError("distccd cannot list a directory whose name has a line break")
    if any(program.startswith(f"{directory}/bin/") for program in compilers.values()):
        raise UserError(f"the wrappers in {directory}/bin cannot stand for themselves: name the real compilers")
    if os.path.exists(directory) and os.listdir(directory) and not os.path.exists(f"{directory}/{SETTINGS}"):
        raise UserError(f"{directory} holds other files: give the node a directory of its own")
    command = _daemon_command(settings.address, allow, account)
    mask = os.umask(0o022)
    try:
        _write_files(directory, settings, compilers, account)
    finally:
        os.umask(mask)
    if account.pw_uid != os.geteuid():
        _try_as(account, directory)
    environment = {"DISTCC_CMDLIST": f"{directory}/{_COMMANDS}"}
    return Node(directory, settings.name, account.pw_name, compilers, environment, command)


def size_of(text: str) -> int:
    found = _SIZE.fullmatch(text)
    size = int(float(found[1]) * 1024 ** " KMGT".index((found[2] or " ").upper())) if found else 0
    if size < SMALLEST_LIMIT:
        raise UserError(f"--max-size is `{text}`: give at least {SMALLEST_LIMIT >> 10}K, as in 500M or 2G")
    return size


def _compiler(word: str) -> tuple[str, str]:
    name, program = word.split("=", 1) if re.match(r"[^/=]*=", word) else (os.path.basename(word), word)
    if not re.fullmatch(r"[\w+][\w.+-]*", name):
        raise UserError(f"`{word}` is neither PROGRAM nor NAME=PROGRAM")
    if not (path := next(_on_path(os.path.expanduser(program)), None)):
        raise UserError(f"{program}: no such compiler")
    return name, path


def _with_triples(compilers: dict[str, str], installed: dict[str, str]) -> dict[str, str]:
    """Add GCC's names with a target triple: a client told to use `gcc-12` asks for `x86_64-linux-gnu-gcc-12`."""
    native = os.path.realpath(installed.get("gcc", "/"))
    own = (name for name, path in installed.items() if name.endswith("-gcc") and os.path.realpath(path) == native)
    triples = {f"{os.uname().machine}-linux-gnu-", *(name.removesuffix("gcc") for name in own)}
    renamed = {name: path for name, path in compilers.items() if name.startswith(("gcc", "g++"))}
    return {triple + name: path for triple in sorted(triples) for name, path in renamed.items()} | compilers


def _on_path(program: str) -> Iterator[str]:
    """Find a program on PATH. Links by which distcc and its like pose as compilers are skipped: a job would loop."""
    for folder in os.get_exec_path():
        path = shutil.which(program, path=folder)
        if path and os.path.basename(os.path.realpath(path)) not in WRAPPERS:
            yield os.path.abspath(path)


def _installed_compilers(directory: str) -> Iterator[tuple[str, str]]:
    names: set[str] = set()
    for folder in os.get_exec_path():
        with suppress(OSError):
            names.update(name for name in os.listdir(folder) if family_of(name) in ("gcc", "clang"))
    for name in sorted(names):
        if path := next((path for path in _on_path(name) if not path.startswith(f"{directory}/bin/")), None):
            yield name, path


def _account(user: str | None) -> pwd.struct_passwd:
    """Choose the daemon's user. distccd never runs jobs as root, and only root can give it another user."""
    is_root = os.geteuid() == 0
    for name in [user] if user else _DAEMON_USERS if is_root else ():
        with suppress(KeyError):
            account = pwd.getpwnam(name)
            if not account.pw_uid:
                raise UserError("distccd does not run as root: name another --user")
            if not is_root and account.pw_uid != os.geteuid():
                raise UserError(f"only root can set up a node for {name}")
            return account
    if user or is_root:
        raise UserError(f"there is no user {user or _DAEMON_USERS[0]}: name the daemon's with --user")
    uid = os.geteuid()  # which in a container may have no name
    unnamed = pwd.struct_passwd((str(uid), "", uid, os.getegid(), "", "", ""))
    return next((account for account in pwd.getpwall() if account.pw_uid == uid), unnamed)


def _daemon_command(address: str, allow: Sequence[str], account: pwd.struct_passwd) -> tuple[str, ...]:
    listen, _, port = address.rpartition(":")
    try:
        is_private = ipaddress.ip_address(listen).is_loopback
        for network in allow:
            ipaddress.ip_network(network, strict=False)
    except ValueError as error:
        raise UserError(f"--listen takes an IP address, and --allow a network such as 10.0.0.0/24: {error}") from error
    if not (allow or is_private):
        raise UserError("whoever reaches distccd can run programs: name the clients' network with --allow")
    allowed = [
        word for network in allow or ["::1" if ":" in listen else "127.0.0.0/8"] for word in ("--allow", network)
    ]
    persona = ("--user", account.pw_name) if account.pw_uid != os.geteuid() else ()
    return "distccd", "--daemon", *persona, "--listen", listen, "--port", port, *allowed


def _write_files(directory: str, settings: Settings, compilers: dict[str, str], account: pwd.struct_passwd) -> None:
    """Write the settings and wrappers. The daemon's user may write the logs, but nothing that decides what runs."""
    os.makedirs(directory, exist_ok=True)
    _replace(f"{directory}/{SETTINGS}", msgspec.json.encode(settings) + b"\n", 0o644)
    for folder in ("bin", STATE_NAME):
        os.makedirs(f"{directory}/{folder}", exist_ok=True)
    for name, program in compilers.items():
        line = shlex.join((launcher_path(), "--node", directory, program))
        script = f'#!/bin/sh\nexport {ASKED_FOR}={name}\nexec {line} "$@"\n'
        _replace(f"{directory}/bin/{name}", os.fsencode(script), 0o755)
    for name in set(os.listdir(f"{directory}/bin")) - compilers.keys():
        os.unlink(f"{directory}/bin/{name}")
    listing = "".join(f"{directory}/bin/{name}\n" for name in compilers)
    _replace(f"{directory}/{_COMMANDS}", os.fsencode(listing), 0o644)
    if account.pw_uid != os.geteuid():
        for folder in (STATE_NAME, f"{STATE_NAME}/logs"):
            with suppress(FileNotFoundError):
                os.chown(f"{directory}/{folder}", account.pw_uid, account.pw_gid, follow_symlinks=False)


def _replace(path: str, content: bytes, mode: int) -> None:
    """Replace a file atomically, since the daemon may be running."""
    with open(draft := f"{path}.new", "wb") as file:
        file.write(content)
    os.chmod(draft, mode)
    os.replace(draft, path)


def _try_as(account: pwd.struct_passwd, directory: str) -> None:
    """Check that the daemon's user can reach the node and the launcher. In root's home, neither would work."""

    def become_user() -> None:
        os.setgroups([])
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)

    def succeeds(*argv: str) -> bool:
        command = local["/usr/bin/env"]["-i", "INKDRY_GUARD=refuse"][argv]
        return bool(command.run(retcode=None, cwd="/", preexec_fn=become_user, timeout=60)[0] == 0)

    if not succeeds("test", "-w", f"{directory}/{STATE_NAME}"):
        raise UserError(f"{account.pw_name} cannot reach {directory}: choose a place such as /var/lib/inkdry-node")
    if not succeeds(launcher_path(), "--log", os.devnull, "true"):
        raise UserError(f"{account.pw_name} cannot run {launcher_path()}: use `install.sh --prefix /usr/local`")
