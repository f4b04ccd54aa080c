"""Chooses the options that make a compiler's output the same everywhere. A command's own options win."""

import hashlib
import os
import re
import time
from collections.abc import Mapping

from launcher.log.roots import Roots, is_under_root
from launcher.normalize import prefix_maps
from launcher.normalize.pinned_variables import EPOCH
from launcher.normalize.prefix_maps import DEBUG, FILE, MACRO
from launcher.tools.description import Description
from launcher.tools.probe import CompilerFeatures

_PREPROCESSED = frozenset(
    {"assembler-with-cpp", "c", "c++", "c++-header", "c++-module", "c-header", "cl", "cuda", "hip"}
    | {"objective-c", "objective-c++", "objective-c++-header", "objective-c-header"}
)
_GCOV = ("--coverage", "-coverage", "-fprofile-arcs", "-ftest-coverage")
_SEEDED = ("-flto", "-fprofile-generate", *_GCOV)
_HAS_SEEDED = re.compile(f"\0(?:{'|'.join(_SEEDED)})")
_CACHES = frozenset({"buildcache", "ccache", "sccache"})
_NVCC_TEMPORARIES = ("--objdir-as-tempdir", "-objtemp", "--keep", "-keep", "--save-temps", "-save-temps")
_NVCC_CANNOT_QUOTE = re.compile(r"""["$'\\`\n]""")
# The first versions of Clang that take an option, or heed SOURCE_DATE_EPOCH
_CLANG_DIRECTORY, _CLANG_CUID, _CLANG_UNUSED, _CLANG_EPOCH = 10, 13, 14, 16


def may_need_id(tool: Description) -> bool:
    """Whether the compiler might put an id into its output that it makes from a path, or at random."""
    for_device = tool.family == "nvcc" or tool.argv[0].endswith("hipcc") or {"hip", "cuda"} & {*tool.languages}
    return bool(for_device) or _HAS_SEEDED.search("\0".join(tool.argv)) is not None


class Compile:
    """One run of a compiler's driver. It is not `literal` if a shell has yet to expand some of its words."""

    def __init__(
        self, roots: Roots, tool: Description, able: CompilerFeatures, env: Mapping[str, str], literal: bool, maps: bool
    ) -> None:
        self._wants_maps = maps
        self._roots, self._tool, self._able, self._env, self._literal = roots, tool, able, env, literal
        self._words = "\0" + "\0".join(tool.argv[1:])

    def path_options(self) -> list[str]:
        """Prefix maps and ids for GCC and Clang."""
        if self._able.family == "gcc":
            wants_seed = self._tool.languages and self._has(*_SEEDED) and not self._has("-frandom-seed")
            # A cache repeats the first seed anyway, and one more option would cost the hits that plain builds left.
            wants_seed = wants_seed and (self._wants_maps or not self._is_cached())
            return self._maps(self._able) + self._id("-frandom-seed=", wants_seed and "-frandom-seed=" in self._able)
        if self._able.family == "clang":
            return self._clang_options()
        return []

    def nvcc_options(self, host: CompilerFeatures) -> list[str]:
        """Names that nvcc derives from its process id and the source's real path, and maps for its host compiler."""
        if self._tool.kind != "compile":
            return []
        quotable = [option for option in self._maps(host) if not _NVCC_CANNOT_QUOTE.search(option)]
        added = [f"-Xcompiler={_for_nvcc(option)}" for option in quotable]
        if self._tool.languages != ("cuda",) or len(self._tool.sources) != 1 or len(self._tool.outputs) != 1:
            return added
        # sccache runs nvcc's steps itself, under names of its own, and fails if they are moved.
        by_sccache = "sccache" in (*self._tool.wrappers, self._able.real_name)
        if "--objdir-as-tempdir" in self._able and not by_sccache and not self._has(*_NVCC_TEMPORARIES):
            added.append("--objdir-as-tempdir")
        seeds = "--frandom-seed=" in self._able and "frandom-seed" not in self._words
        added += self._id("--frandom-seed=", seeds, digits=8)  # A wider seed silently gives random names.
        name = re.sub(r"[^\w.]", "_", os.path.basename(self._tool.sources[0]), flags=re.ASCII)
        renames = "--objdir-as-tempdir" in self._able and "--orig_src_path_name" not in self._words
        return added + [f"{option}/{name}" for option in self._id("-Xcudafe=--orig_src_path_name=/", renames)]

    def date_options(self) -> list[str]:
        """`__DATE__` and `__TIME__` for a Clang that takes them from the clock, whatever SOURCE_DATE_EPOCH says."""
        if self._able.family != "clang" or self._able.version >= _CLANG_EPOCH or not self._is_preprocessed():
            return []
        epoch = self._env.get("SOURCE_DATE_EPOCH") or EPOCH
        if not re.fullmatch("[0-9]{1,11}", epoch) or re.search("__(DATE|TIME)__|date-time", self._words):
            return []
        _, month, day, clock, year = time.asctime(time.gmtime(int(epoch))).split()
        return ["-Wno-builtin-macro-redefined", f'-D__DATE__="{month} {day:>2} {year}"', f'-D__TIME__="{clock}"']

    def _maps(self, able: CompilerFeatures) -> list[str]:
        kinds = [kind for kind in self._map_kinds(able) if kind in able]
        if not kinds or not self._wants_maps:
            return []
        prefixes = prefix_maps.prefixes(self._roots, self._tool, self._env)
        if able.family == "clang":  # It ends a prefix at the first equals sign, and GCC at the last.
            prefixes = {old: new for old, new in prefixes.items() if "=" not in old}
        # The joint option also respells the sources in coverage notes, and GCC before 13 keeps it from the assembler.
        apart = self._has("-fcoverage-mapping", *_GCOV) or "assembler-with-cpp" in self._tool.languages
        own = self._own_maps()
        outranks_own = able.family == "gcc" and bool(own)  # GCC applies it after a macro map, wherever it stands.
        return prefix_maps.map_options(prefixes, kinds, own, join=FILE in able and not (apart or outranks_own))

    def _map_kinds(self, able: CompilerFeatures) -> list[str]:
        if not self._tool.languages:  # GCC compiles again in a link with LTO.
            return [DEBUG] if able.family == "gcc" and self._has("-flto") else []
        macros = [MACRO] if self._is_preprocessed() else []
        # A debugger finds a .dwo file by the compile's directory, and Clang's gcov notes copy their paths from DWARF.
        needs_real_paths = self._has("-gsplit-dwarf") or (able.family == "clang" and self._has(*_GCOV))
        return macros if needs_real_paths else [DEBUG, *macros]

    def _own_maps(self) -> list[str]:
        if "-prefix-map=" not in self._words:
            return []
        if self._tool.family == "nvcc":
            words = self._words.replace("\\,", ",")
            return re.findall(r'(?<=")-f\w+-prefix-map=[^"\0]*|-f\w+-prefix-map=[^ ,\0]*', words)
        return [word for word in self._tool.argv if "-prefix-map=" in word]

    def _clang_options(self) -> list[str]:
        added = self._maps(self._able)
        if any(option.startswith((FILE, DEBUG)) for option in added) and self._wants_directory():
            added.append("-fdebug-compilation-dir=.")
        added += self._id("-cuid=", self._wants_cuid())
        # An unused option fails under -Werror. A macro map is one for the preprocessed text that distcc and icecream
        # compile, and an id is one where hipcc decides against HIP.
        may_be_unused = self._is_hipcc() or any(option.startswith(MACRO) for option in added)
        if added and may_be_unused and self._able.version >= _CLANG_UNUSED:
            return ["--start-no-unused-arguments", *added, "--end-no-unused-arguments"]
        return added

    def _wants_directory(self) -> bool:
        """Return whether to add -fdebug-compilation-dir, without which gdb looks for `./lib/a.c` below `./lib`.

        A source that is named relative to the working directory needs the real directory.
        """
        tool = self._tool
        return (
            self._able.version >= _CLANG_DIRECTORY
            and not (self._has("-fno-integrated-as", "-no-integrated-as") and "assembler" in tool.languages)
            and tool.cwd not in self._roots.spellings
            and all(source in tool.argv or "/../" in source for source in tool.sources)
            and not self._has("-fdebug-compilation-dir", "-ffile-compilation-dir")
            and not tool.cwd.startswith(prefix_maps.own_prefixes(DEBUG, self._own_maps()))
        )

    def _wants_cuid(self) -> bool:
        """Return whether to add -cuid. One id is wrong for several sources, and other languages warn of it."""
        if len(self._tool.sources) != 1 or self._able.version < _CLANG_CUID or self._has("-cuid", "-fuse-cuid"):
            return False
        return self._tool.languages in (("hip",), ("cuda",)) or (
            self._is_hipcc() and self._able.version >= _CLANG_UNUSED
        )

    def _is_cached(self) -> bool:
        return not _CACHES.isdisjoint((*self._tool.wrappers, self._able.real_name))

    def _is_hipcc(self) -> bool:
        """Return whether the compiler is hipcc, which compiles C++ sources as HIP without being told."""
        return self._tool.argv[0].endswith("hipcc")

    def _id(self, option: str, wanted: object, digits: int = 15) -> list[str]:
        """A number that is the same in every checkout, and differs between any two objects of one build."""
        if not (wanted and self._literal):
            return []
        tool = self._tool
        flags = [word for word in tool.argv[1:] if word.startswith(("-D", "-U", "-O", "-std", "--offload-arch"))]
        paths = [self._portable(path) for path in (*tool.sources, *tool.outputs)]
        text = "\0".join([*paths, *map(self._roots.normalize, flags)])
        return [f"{option}0x{hashlib.sha256(text.encode(errors='surrogatepass')).hexdigest()[:digits]}"]

    def _portable(self, path: str) -> str:
        """Return a path relative to the root that holds it, or else to the root that its `..` leads out of."""
        direct = self._roots.path(os.path.normpath(path))
        return direct if is_under_root(direct) else self._roots.path(path)

    def _is_preprocessed(self) -> bool:
        return bool(self._tool.languages) and _PREPROCESSED.issuperset(self._tool.languages)

    def _has(self, *beginnings: str) -> bool:
        return any(f"\0{beginning}" in self._words for beginning in beginnings)


def _for_nvcc(option: str) -> str:
    """Quote a host compiler's option for nvcc, which splits it at commas and then passes it to a shell."""
    return option if re.fullmatch(r"[\w./=+-]*", option) else '"' + option.replace(",", "\\,") + '"'
