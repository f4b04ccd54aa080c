"""Chooses the environment variables whose values are logged. For all others, only the name is logged."""

import fnmatch
import functools
import re
from collections.abc import Mapping, Sequence

# Variables that change what a tool writes, and that hold no credentials. MAKEFLAGS is not among them: it carries every
# `make NAME=VALUE`. Nor are CFLAGS and its like, which reach a tool as arguments, or patterns such as `CCACHE_*`, which
# would take in a remote cache's password.
ALLOWED = """
    HOME LOGNAME PATH TMPDIR USER
    LANG LANGUAGE LC_ADDRESS LC_ALL LC_COLLATE LC_CTYPE LC_IDENTIFICATION LC_MEASUREMENT LC_MESSAGES LC_MONETARY LC_NAME
    LC_NUMERIC LC_PAPER LC_TELEPHONE LC_TIME LOCPATH SOURCE_DATE_EPOCH TZ
    COMPILER_PATH CPATH CPLUS_INCLUDE_PATH C_INCLUDE_PATH GCC_EXEC_PREFIX LIBRARY_PATH OBJC_INCLUDE_PATH SDKROOT
    LD_LIBRARY_PATH LD_RUN_PATH PKG_CONFIG_LIBDIR PKG_CONFIG_PATH PKG_CONFIG_SYSROOT_DIR
    CUDA_HOME CUDA_PATH HIP_CLANG_PATH HIP_DEVICE_LIB_PATH HIP_PATH HIP_PLATFORM NVCC_CCBIN ROCM_PATH
    CCC_OVERRIDE_OPTIONS HIPCC_COMPILE_FLAGS_APPEND HIPCC_LINK_FLAGS_APPEND NVCC_APPEND_FLAGS NVCC_PREPEND_FLAGS
    PERL5LIB PERL_HASH_SEED PERL_PERTURB_KEYS PYTHONHASHSEED PYTHONHOME PYTHONPATH VIRTUAL_ENV
    INKDRY_ABI INKDRY_ENV INKDRY_GUARD INKDRY_NORMALIZE INKDRY_ROOTS
"""
_SECRET = re.compile(r"AUTH|COOKIE|CREDENTIAL|KEY|PASS|SECRET|TOKEN", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"([A-Za-z_][\w.-]*)\s*[:+?!]*=")


def recorded(env: Mapping[str, str]) -> tuple[dict[str, str], tuple[str, ...]]:
    """The allowed variables with their values, and the names of the others, both sorted."""
    allowed, others = _sorted_out(tuple(env), env.get("INKDRY_ENV", ""))
    return {name: env[name] for name in allowed}, others


@functools.lru_cache(maxsize=64)
def _sorted_out(names: tuple[str, ...], setting: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """INKDRY_ENV adds names and globs, and with `-` removes them. A glob never adds a name that suggests a secret."""
    allowed = set(ALLOWED.split()).intersection(names)
    for entry in re.findall(r"[^\s,:;]+", setting):
        matches = fnmatch.filter(names, entry.removeprefix("-"))
        if entry.startswith("-"):
            allowed.difference_update(matches)
        else:
            allowed.update(name for name in matches if name == entry or not _SECRET.search(name))
    return tuple(sorted(allowed)), tuple(sorted(set(names) - allowed))


def without_secrets(argv: Sequence[str], env: Mapping[str, str]) -> tuple[str, ...]:
    """A build tool's arguments for the log. `make NAME=VALUE` sets a variable, so the same list decides."""
    assigned = {index: found for index, word in enumerate(argv) if (found := _ASSIGNMENT.match(word))}
    allowed, _ = _sorted_out(tuple(found[1] for found in assigned.values()), env.get("INKDRY_ENV", ""))
    hidden = {index: f"{found[0]}..." for index, found in assigned.items() if found[1] not in allowed}
    return tuple(hidden.get(index, word) for index, word in enumerate(argv))
