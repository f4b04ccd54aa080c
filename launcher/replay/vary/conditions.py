"""The conditions of one run, and the ways in which `--vary` changes each."""

import os
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from launcher.log.records import Action, Command
from launcher.replay.results import VaryCause
from launcher.replay.vary.ptrace.clock import SECOND

Variation = dict[str, Any]  # fields of Conditions; `env` adds to the variables that are there

# How many runs draw new addresses and seeds. Two results that are equally common then all agree once in 2**DRAWS times.
DRAWS = 12

_DAY = 86_400 * SECOND
# The clock is set back, never forward: a deadline that is computed from it then comes early, and nothing hangs.
_AGES = (400 * _DAY + 26_017 * SECOND, 1_111 * _DAY + 55_555 * SECOND)
_TICK = 3_700_000
# With every allocation in a mapping of its own, later ones get lower addresses. Static programs heed these too.
_HEAPS = (
    "glibc.malloc.mmap_threshold=0:glibc.malloc.top_pad=0:glibc.malloc.mmap_max=20000",
    "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0",
)
_ZONES = (("Pacific/Kiritimati", "EAST-14"), ("Pacific/Pago_Pago", "WEST+11"))


class Conditions(Struct, frozen=True, kw_only=True):
    """How a run departs from the record. By default it does not."""

    env: dict[str, str | None] = {}
    experiment: bool = False  # it may time out, and inkdry's pins in the arguments are undone
    deadline: float | None = None  # by the monotonic clock
    few_mounts: bool = False  # beside the roots, the sandbox shows only what the action is known to use
    fixed_addresses: bool | None = None
    umask: int | None = None
    elsewhere: bool = False
    language: bool = False  # the locale of `locale.py` is provided
    other_host: bool = False
    other_user: bool = False
    file_age: int = 0  # nanoseconds by which inputs are older, and under the tracer new files too
    random: bool = False  # under the tracer, random bytes are real; in the sandbox, process ids change
    # The rest is the tracer's work.
    traced: bool = False
    clock_age: int = 0
    tick: int = 0  # what each look at a clock adds to it
    order: int = 0  # of directory entries: by name, backwards, or from 2 on shuffled with that seed
    hash_seed: int = 0  # for interpreters that ignore the environment

    def varied(self, *variations: Variation) -> "Conditions":
        result = self
        for variation in variations:
            result = replace(result, **variation | {"env": result.env | variation.get("env", {})})
        return result

    def tracing(self, action: Action, fresh: int) -> dict[str, int]:
        """The tracer's settings. Any time of a file from `fresh` on is given as `written`."""
        moment = max(int(action.start) * SECOND, max(_AGES))
        times = {"clock": moment - self.clock_age, "tick": self.tick, "fresh": fresh, "written": moment - self.file_age}
        return times | {"order": self.order, "hash_seed": self.hash_seed, "random": self.random} if self.traced else {}


def frozen(command: Command, traced: bool) -> Conditions:
    """Conditions with nothing left to chance, so that one at a time can change. The clock replaces inkdry's epoch."""
    env: dict[str, str | None] = _settable(command, PYTHONHASHSEED="0", PERL_HASH_SEED="0", PERL_PERTURB_KEYS="0")
    if "SOURCE_DATE_EPOCH" in command.pins:
        env["SOURCE_DATE_EPOCH"] = None
    if traced:  # LeakSanitizer has to trace its own process
        env["LSAN_OPTIONS"] = "detect_leaks=0"
    return Conditions(env=env, experiment=True, fixed_addresses=True, traced=traced)


def variations(command: Command, language: str | None) -> dict[VaryCause, list[Variation]]:
    """For each cause but `environment`, the changes that may bring it out. Several, where chance plays a part."""
    heaps = [{"fixed_addresses": False, "env": {"GLIBC_TUNABLES": heap, "PYTHONMALLOC": "malloc"}} for heap in _HEAPS]
    zones = [name if os.path.exists(f"/usr/share/zoneinfo/{name}") else rule for name, rule in _ZONES]
    locales: list[Variation] = [{"env": _settable(command, LC_ALL=name)} for name in ("C", "C.UTF-8")]
    if language and locales[0]["env"]:
        locales.insert(0, {"language": True, "env": {"LC_ALL": language, "LANG": language, "LANGUAGE": None}})
    return {
        "address": [heaps[0], {"fixed_addresses": False}, heaps[1], *[{"fixed_addresses": False}] * 2 * DRAWS],
        "hashseed": [
            {
                "hash_seed": seed,
                "env": _settable(command, PYTHONHASHSEED=str(seed), PERL_HASH_SEED=f"{seed:x}b" * 32),
            }
            for seed in range(1, DRAWS + 1)  # a short seed leaves Perl's order of short keys as it is
        ],
        "time": [{"clock_age": age, "tick": _TICK} for age in _AGES],
        "timezone": [{"env": _settable(command, TZ=zone)} for zone in zones],
        "locale": locales,
        "path": [{"elsewhere": True}],
        "readdir": [{"order": order} for order in (1, 0, 2, 3)],
        "umask": [{"umask": umask} for umask in (0o077, 0o022, 0o002) if umask != command.umask],
        "mtime": [{"file_age": age} for age in _AGES],
        "random": [{"random": True}] * DRAWS,
    }


def randomized(command: Command) -> Conditions:
    """As recorded, but with the addresses and hash seeds that a plain build would draw. It needs no tracer."""
    seeds = _settable(command, PYTHONHASHSEED="random", PERL_HASH_SEED=None, PERL_PERTURB_KEYS=None)
    return Conditions(env=seeds, fixed_addresses=False)


def _settable(command: Command, **values: str | None) -> dict[str, str | None]:
    """The given variables, less those that the build itself sets. A reproducible build pins all but those."""
    reproducible = not command.pins.keys().isdisjoint(("LANG", "LC_MESSAGES", "TZ"))
    own = command.env.keys() - command.pins.keys() if reproducible else set()
    own.update(command.set_by_build)
    return {name: value for name, value in values.items() if name not in own}
