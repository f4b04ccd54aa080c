"""Lists the files that actions share by design. Unless a rule declares one, it causes no hold and no finding."""

import fnmatch
import re
from collections.abc import Iterable

# Each glob is matched against the end of a path, from a slash on. A `*` also matches slashes.
SHARED = (
    # Interpreters and version control
    "__pycache__",
    "__pycache__/*",
    ".git",
    ".git/*",
    ".hg/*",
    ".svn/*",
    # What editors and file systems keep open beside the sources
    ".*.kate-swp",
    ".*.sw[a-p]",
    ".fuse_hidden*",
    ".idea/*",
    ".nfs*",
    ".vscode/*",
    # Compiler, module and LTO caches
    ".cache/*",
    ".ccache/*",
    ".distcc/*",
    ".icecream-*/*",
    "ccache-tmp/*",
    "hsperfdata_*",
    "lock/backoff_*_0",
    "lock/cpu_localhost_*",
    "lock/cpu_ssh_*",
    "lock/cpu_tcp_*",
    "state/binstate_*",
    "ModuleCache/*",
    "llvmcache-*",
    "lto.cache/*",
    "module-cache/*",
    "module.cache/*",
    "thinlto-cache/*",
    # The caches of test runners, linters and other build tools
    ".coverage",
    ".coverage.*",
    ".eslintcache",
    ".gradle/*",
    ".hypothesis/*",
    ".mypy_cache/*",
    ".pytest_cache/*",
    ".ruff_cache/*",
    ".sass-cache/*",
    "autom4te.cache/*",
    # Counters that instrumented programs merge into
    "*.gcda",
    "*.profraw",
    # The build tools' bookkeeping, and inkdry's
    ".cmake/instrumentation/*",
    ".deps/*",
    ".inkdry",
    ".inkdry/*",
    ".ninja_deps*",
    ".ninja_lock",
    ".ninja_log*",
    ".o/*/compiler_depend.*",
    ".o/*/depend.internal",
    ".o/*/depend.make",
    "CMakeFiles/*.dir/compiler_depend.*",
    "CMakeFiles/*.dir/depend.internal",
    "CMakeFiles/*.dir/depend.make",
    "CMakeFiles/Progress",
    "CMakeFiles/Progress/*",
    "CMakeFiles/cmake.check_cache",
    "Testing/*/Build/*",
    "Testing/Temporary/*",
    "meson-logs/*",
)


class SharedFiles:
    """The table above, with the user's own globs. A path may be absolute or normalized."""

    def __init__(self, extra: Iterable[str] = ()) -> None:
        globs = (fnmatch.translate(glob.lstrip("/")) for glob in (*SHARED, *extra))
        self._pattern = re.compile(f"(?:^|/)(?:{'|'.join(globs)})")

    def __contains__(self, path: str) -> bool:
        return self._pattern.search(path) is not None
