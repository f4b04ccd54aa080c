"""The files whose change makes no output stale."""

import re
from collections.abc import Iterable
from functools import cache

from launcher.incremental.settings import Skipped
from launcher.log.roots import Roots
from launcher.tools.shared_files import SharedFiles

_SYSTEM = re.compile(
    r"/(?:proc|sys|dev|run|var/run|var/log|var/cache)(?:/|$)"
    r"|/(?:var/)?tmp(?:/[^/]*)?$"
    # What the loader and the C library read for themselves
    r"|/etc/(?:ld\.so\.|localtime|timezone|locale\.|nsswitch\.conf|host|resolv\.conf|gai\.conf|passwd|group|mtab"
    r"|machine-id|selinux/)"
    r"|.*/(?:lib\w*/locale|share/locale[^/]*|share/zoneinfo|gconv|glibc-hwcaps)(?:/|$)"
    r"|.*/libnss_\w+\.so|/(?:usr/)?lib\w*/(?:[^/]+/)?(?:ld-linux[^/]*|lib(?:c|m|dl|pthread|rt)\.so\.\d)$"
)
_NAMES = re.compile(
    # Version control, and what editors and patches leave
    r"/(?:\.bzr|\.git|\.hg|\.jj|\.svn|CVS)(?:/|$)"
    r"|(?:~|/\.#[^/]*|/#[^/]*#|/\.[^/]*\.sw[a-p]|\.bak|\.orig|\.rej|/\.DS_Store|___jb_\w+___|/\.nfs\w+)$"
    # The build tools' own records and pipes, and inkdry's
    r"|/\.ninja_(?:log|deps|lock)$|/GMfifo\d+$|/CMakeFiles/Progress(?:/|$)"
    r"|/inkdry-(?:launch|settings|step\.sh|watch)$|/(?:CMakeFiles/|\.)inkdry(?:/|$)|\.inkdry-aside$"
)
_COMPILED_MODULE = re.compile(r"(.*)/__pycache__/([^/]+?)\.[^/]*pyc")


class Ignored:
    """Holds normalized paths. `shared` are the user's own globs of caches."""

    def __init__(self, roots: Roots, shared: Iterable[str], skipped: Skipped) -> None:
        self._roots, self._sharing, self._skipped = roots, SharedFiles(shared), skipped
        self._matches = cache(self._match)

    def __contains__(self, path: str) -> bool:
        return self._matches(path)

    def is_skipped(self, path: str) -> bool:
        return bool(self._skipped) and self._roots.expand(path) in self._skipped

    def _match(self, path: str) -> bool:
        if _SYSTEM.match(path) or _NAMES.search(path) or "${secret." in path:  # the log hides where the last one is
            return True
        return path in self._sharing or self.is_skipped(path)


def source_of_module(path: str) -> str | None:
    """The source behind a file in `__pycache__`. While that copy is current, Python never opens the source."""
    found = _COMPILED_MODULE.fullmatch(path) if path.endswith(".pyc") else None
    return f"{found[1]}/{found[2]}.py" if found else None
