"""The state directory during a build: the log, the journal, and the link by which readers find the coordinator."""

import os
import socket
import time
from collections.abc import Mapping
from contextlib import suppress

from launcher.live.guard.failed_writes import Journal
from launcher.live.record.recorder import Recorder
from launcher.log.history.log_dir import MAX_LOGS, log_paths
from launcher.log.history.state_location import state_directory
from launcher.log.history.state_upkeep import claim_state, prune_trees
from launcher.log.records import Header
from launcher.log.roots import BUILD, Roots
from launcher.saved_settings import globs_in

_CACHE_VARIABLES = ("CCACHE_DIR", "CCACHE_TEMPDIR", "DISTCC_DIR", "SCCACHE_DIR", "XDG_CACHE_HOME")


def shared_globs(roots: Roots, env: Mapping[str, str]) -> tuple[str, ...]:
    """The user's INKDRY_SHARED, and the places where this build keeps its caches."""
    caches = (os.path.realpath(env[name]) for name in (*_CACHE_VARIABLES, "INKDRY_DIR") if env.get(name, "")[:1] == "/")
    apart = [cache for cache in caches if not any(f"{root}/".startswith(f"{cache}/") for root in roots.spellings)]
    return (*globs_in(env, "INKDRY_SHARED"), *(f"{roots.path(cache)}/*" for cache in apart))


class StateDirectory:
    """Nothing is created until there is something to record."""

    def __init__(self, roots: Roots, address: str, env: Mapping[str, str] = os.environ) -> None:
        self.directory = state_directory(roots.directories[BUILD], env)
        self.problem: str | None = None
        self.is_open = False
        self._roots, self._address, self._env = roots, address, env

    @property
    def _link(self) -> str:
        return os.path.join(self.directory, "live", str(os.getpid()))

    def plan_cache(self) -> str:
        """Where the state directory cannot be trusted, a place that cannot be written either."""
        with suppress(OSError):
            self._claim()
            return os.path.join(self.directory, "plans")
        return os.path.join(os.devnull, "plans")

    def open(self, journal: Journal, recorder: Recorder, build_argv: tuple[str, ...], shared: tuple[str, ...]) -> None:
        self.is_open = True
        header = Header(
            roots=self._roots.directories,
            aliases=self._roots.aliases,
            host=socket.gethostname(),
            start=time.time(),
            build_argv=tuple(map(self._roots.normalize, build_argv)),
            shared=shared,
        )
        try:
            self._claim()
            self._publish()
            journal.open(self.directory)
            recorder.open(self.directory, header)
        except OSError as error:
            self.problem = f"{self.directory} cannot be used ({error.strerror})"
        _, _, listing = os.environ.get("INKDRY_RUN", "").partition(":")
        if listing and recorder.path:
            with suppress(OSError), open(listing, "ab") as file:
                file.write(os.fsencode(recorder.path) + b"\0")

    def close(self) -> None:
        if self.is_open and not self.problem:
            with suppress(OSError):
                os.unlink(self._link)

    def prune(self) -> None:
        if self.is_open and not self.problem:
            with suppress(OSError):
                prune_trees(self._env)
                if len(log_paths(self.directory)) > MAX_LOGS:
                    from launcher.log.history.pruning import prune  # most builds never need the reader

                    prune(self.directory)

    def _claim(self) -> None:
        self.directory = claim_state(self._roots.directories[BUILD], self._env)

    def _publish(self) -> None:
        directory = os.path.dirname(self._link)
        os.makedirs(directory, 0o700, exist_ok=True)
        for name in os.listdir(directory):
            if name == str(os.getpid()) or not os.path.exists(f"/proc/{name}"):
                os.unlink(os.path.join(directory, name))
        os.symlink(self._address, self._link)
