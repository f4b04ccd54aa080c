"""Decides which files are private, and so stay out of a bundle unless the user names them."""

import fnmatch
import os
import re
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache

from launcher.analysis.diff.compare_runs import is_volatile
from launcher.analysis.diff.contents import is_text
from launcher.log.bundle.contents import Recording
from launcher.log.records import Action, Version
from launcher.log.roots import BUILD, is_under_root
from launcher.log.secrets import Secrets, is_secret_name, secrets_of_cmake
from launcher.replay.inputs.secrets import secret_names
from launcher.replay.inputs.writers import WriteHistory, is_library

_FOR_OWNER, _CREDENTIALS, _HOLDS_SECRET, _DERIVED = (
    "only its owner may read it",
    "it is named as a file of credentials is",
    "it holds a secret",
    "it was made with a secret or a private file",
)
_OTHERS_READ = stat.S_IRGRP | stat.S_IROTH
_ALWAYS = re.compile(
    r"/(?:\.env(?:\.(?!example|sample|template|in$)[\w.]+)?|\.(?:netrc|npmrc|pgpass|pypirc|git-credentials)"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)|\.(?:ssh|gnupg|aws)/.*)$"
)
_KEY_FILE = re.compile(r"\.(?:env|gpg|jks|key|keystore|p8|p12|pem|pfx|pk8|ppk|priv)$|/cred(?:ential)?s?(?:\.\w+)?$")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----\s.{0,200}?[A-Za-z0-9+/]{40}", re.DOTALL)
_OVERLAP = 4096  # between the pieces of a file, for a secret that lies across them


class PrivateFiles:
    """Tells which inputs are private. `named` has the globs of files to pack all the same."""

    def __init__(self, recording: Recording, history: WriteHistory, named: Sequence[str]) -> None:
        self._recording, self._history = recording, history
        globs = (part for glob in named for part in (fnmatch.translate(glob.removeprefix("./")), re.escape(glob)))
        self._named = re.compile(f"(?:^|/)(?:{'|'.join(globs) or '(?!)'})$")
        self._secrets = Secrets(os.environ)
        if BUILD in recording.roots.directories:
            self._secrets.learn(secrets_of_cmake(recording.roots.directories[BUILD]))
        self._reasons: dict[Version, str | None] = {}
        self._made_with_secret: set[tuple[str, str | None]] = set()
        self._is_closed = cache(self._is_closed_directory)

    def follow(self, chosen: Iterable[int]) -> None:
        """Note what these actions and their producers made with a secret. It may hold that secret in any form."""
        history = self._history
        family = list(chosen)
        seen = set(family)
        for index in family:
            fresh = {producer for _, producer in history.generated_inputs(index)} - seen
            seen |= fresh
            family += fresh
        for action in (history.actions[index] for index in sorted(seen)):
            if _uses_secret(action) or any(self._passes_secret(version, action) for version in action.inputs):
                self._made_with_secret.update((version.path, version.sha256) for version in action.outputs)

    def reason(self, version: Version, reader: Action) -> str | None:
        """Why a file is private, or None if it may be packed."""
        if version not in self._reasons:
            named = self._named.search(version.path) or self._named.search(self._recording.roots.expand(version.path))
            self._reasons[version] = None if named else self._reason(version, reader)
        return self._reasons[version]

    def _passes_secret(self, version: Version, reader: Action) -> bool:
        history, path = self._history, version.path
        if not history.is_build_file(path) and (version.mode & _OTHERS_READ and not _ALWAYS.search(path)):
            return False
        if is_volatile(path) or history.results.is_shared(path):
            return False
        reason = self.reason(version, reader)
        # A generated file often has the mode of `mktemp`.
        return reason is not None and not (reason == _FOR_OWNER and history.last_written(path))

    def _reason(self, version: Version, reader: Action) -> str | None:
        path = version.path
        is_code = reader.kind != "custom" or path in reader.executed or is_library(path)
        if (path, version.sha256) in self._made_with_secret:
            return _DERIVED
        if _ALWAYS.search(path):
            return _CREDENTIALS
        if self._holds_secret(version, is_code):
            return _HOLDS_SECRET
        if version.mode & _OTHERS_READ and not self._is_closed(os.path.dirname(path)):
            return None
        if ~reader.command.umask & _OTHERS_READ:
            return _FOR_OWNER
        # Under a umask of 077 every file has such a mode, so only its name and place can tell.
        stem = os.path.basename(path).lstrip(".").partition(".")[0]
        if not is_code and (_KEY_FILE.search(path) or is_secret_name(stem) or not self._history.is_build_file(path)):
            return _FOR_OWNER
        return None

    def _holds_secret(self, version: Version, is_code: bool) -> bool:
        """Whether a file contains a secret. In code `token=next2` defines none, so only known values count."""
        if not self._history.is_build_file(version.path) and is_code:
            return False
        tail = b""
        for piece in self._recording.pieces(version):
            text = os.fsdecode(tail + piece)
            by_definition = not is_code and is_text(piece) and self._secrets.occur_in(text)
            if by_definition or self._secrets.hide_in_path(text) != text or _PRIVATE_KEY.search(text):
                return True
            tail = piece[-_OVERLAP:]
        return False

    def _is_closed_directory(self, directory: str) -> bool:
        """Whether it, or one between it and its root, is for its owner alone."""
        if is_under_root(directory) and "/" in directory:
            with suppress(OSError):
                closed = not os.stat(self._recording.roots.expand(directory)).st_mode & (stat.S_IXGRP | stat.S_IXOTH)
                return closed or self._is_closed(os.path.dirname(directory))
        return False


def _uses_secret(action: Action) -> bool:
    """Whether the log hides a value in its commands, or they name a secret variable that they inherited."""
    inherited = {name for name in action.command.env_names if is_secret_name(name)}
    return bool(secret_names(action) or (inherited and inherited.intersection(re.findall(r"\w+", action.text))))
