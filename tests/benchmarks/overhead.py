"""What inkdry adds to a build, beside a plain build and a ccache miss: `python -m tests.benchmarks.overhead [PART...]`.

The ways take turns, and each figure is the median over those turns. Run it on an idle machine. With no PART it runs
all but those for Make, in twenty minutes on two cores. With LLVM_SOURCE set to the `llvm` directory of a checkout,
`nested_configure` configures that.
"""

import ctypes
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from operator import truediv
from pathlib import Path

from tests.benchmarks import coordinator
from tests.support.project import INKDRY, LAUNCH, MAKE, NINJA, Project, environment, run

JOBS = f"-j{os.cpu_count()}"
LLVM = "/usr/lib/llvm-19"
SET_CHILD_SUBREAPER = 36


def timed(*argv, env=None):
    """Wall seconds until the command returns, and CPU seconds until its coordinator has ended too."""
    began, before = time.perf_counter(), sum(os.times()[2:4])
    subprocess.run(argv, env=environment(**env or {}), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    wall = time.perf_counter() - began
    try:
        while os.wait():
            pass
    except ChildProcessError:
        return wall, sum(os.times()[2:4]) - before


def take_turns(ways, turns, warm_up=1):
    """{way: [(wall, cpu), ...]}, without the turns that warm the caches."""
    results = {name: [] for name in ways}
    for turn in range(warm_up + turns):
        for name in list(ways)[:: 1 if turn % 2 else -1]:
            results[name].append(ways[name]())
    return {name: times[warm_up:] for name, times in results.items()}


def against_plain(results, compare):
    """{way: (wall, cpu)}: the median of `compare(its time, the plain time of the same turn)`."""
    plain = results["plain"]
    return {
        name: [
            statistics.median(compare(one[at], base[at]) for one, base in zip(times, plain, strict=True))
            for at in (0, 1)
        ]
        for name, times in results.items()
        if name != "plain"
    }


def report(title, results, compare, unit):
    print(f"{title} (plain: {statistics.median(wall for wall, _ in results['plain']):.3f} s)")
    for name, (wall, cpu) in against_plain(results, compare).items():
        print(f"  {name:24} {wall:8.3f}{unit} wall  {cpu:8.3f}{unit} CPU", flush=True)


def write_ninja(directory, rules):
    directory.mkdir()
    (directory / "build.ninja").write_text(rules)
    return directory


def empty_action(scratch, tool="ninja"):
    """A build of one action shows what is added only once: the coordinator's start, and a closing line."""

    def way(name, count, prefix, *runner):
        targets = [f"e{number}" for number in range(count)]
        edges = "".join(f"build {target}: empty\n" for target in targets)
        directory = write_ninja(scratch / f"{name}{count}", f"rule empty\n  command = {prefix} /bin/true\n{edges}")
        recipes = "".join(f"{target}:\n\t{prefix} /bin/true\n" for target in targets)
        (directory / "Makefile").write_text(f"all: {' '.join(targets)}\n{recipes}")
        return lambda: timed(*runner, tool, "-j1", "-C", directory)

    for count, title in ((1, "a build of one empty action"), (1000, "each of 1,000 empty actions, on average")):
        ways = {
            "plain": way("plain", count, ""),
            "inkdry-launch": way("launch", count, LAUNCH),
            "inkdry run": way("run", count, "", INKDRY, "run", "--"),
        }
        results = take_turns(ways, 7)
        report(f"Added to {title}, {tool}", results, lambda one, base, count=count: (one - base) / count * 1000, " ms")


def empty_action_make(scratch):
    empty_action(scratch, "make")


def clean_build(project):
    def build():
        run("cmake", "--build", project.binary, "--target", "clean", env={"INKDRY_DISABLE": "1"}, check=True)
        shutil.rmtree(cache := project.binary.with_name("cache"), ignore_errors=True)
        return timed(*project.runner, "cmake", "--build", project.binary, JOBS, env={"CCACHE_DIR": cache})

    return build


def small_files(scratch, generator=NINJA):
    includes = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "string", "stdint", "math", "unistd"))
    body = 'int f{0}(const char *text) {{ return printf("%zu %f", strlen(text), sqrt(atoi(text) + {0})); }}\n'
    files = {f"f{number}.c": includes + body.format(number) for number in range(300)}
    files["CMakeLists.txt"] = f"cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_library(l {' '.join(files)})\n"

    def way(name, how, *options):
        project = Project(scratch / name).write(files)
        return clean_build(project.configure("-DCMAKE_C_FLAGS=-O2", *options, generator=generator, way=how))

    ways = {
        "plain": way("plain", "plain"),
        "inkdry cmake": way("cmake", "cmake"),
        "inkdry run": way("run", "run"),
        "ccache miss": way("ccache", "plain", "-DCMAKE_C_COMPILER_LAUNCHER=ccache"),
    }
    report(f"300 small C files, {generator}", take_turns(ways, 7, warm_up=0), truediv, "x")


def small_files_make(scratch):
    small_files(scratch, MAKE)


def tablegen(scratch):
    """Runs of mlir-tblgen on MLIR's builtin operations, with the options that MLIR's own rules have."""
    outputs = [f"ops{number}.inc" for number in range(200)]
    tool = f"{LLVM}/bin/mlir-tblgen -gen-op-decls -I {LLVM}/include {LLVM}/include/mlir/IR/BuiltinOps.td"
    lines = ["cmake_minimum_required(VERSION 3.20)", "project(p NONE)"]
    lines += [
        f"add_custom_command(OUTPUT {name} DEPFILE {name}.d COMMAND {tool} --write-if-changed -o {name} -d {name}.d)"
        for name in outputs
    ]
    files = {"CMakeLists.txt": "\n".join([*lines, f"add_custom_target(headers ALL DEPENDS {' '.join(outputs)})\n"])}
    ways = {
        name: clean_build(Project(scratch / how).write(files).configure(generator=NINJA, way=how))
        for name, how in (("plain", "plain"), ("inkdry cmake", "cmake"), ("inkdry run", "run"))
    }
    report("200 TableGen runs", take_turns(ways, 7, warm_up=0), truediv, "x")


def mlir_compile(scratch):
    """A compile's own time varies by more than inkdry adds, so the added time is taken from `-M`, which opens the same
    files, and set against the whole compile. Plain and guarded scans alternate in one build, whose log times them."""
    pairs = 30
    source = '#include "mlir/IR/Builders.h"\n#include "mlir/IR/BuiltinOps.h"\n#include "mlir/IR/PatternMatch.h"\n'
    (scratch / "a.cpp").write_text(source)
    compiler = f"g++ -std=c++17 -I{LLVM}/include -c {scratch}/a.cpp"
    whole = min(timed(*compiler.split(), "-o", scratch / "a.o")[0] for _ in range(2))
    rules = f"rule scan\n  command = $prefix {compiler} -M -o $out\nbuild d0: phony\n"
    rules += "".join(f"build d{n + 1}: scan || d{n}\n  prefix = {LAUNCH if n % 2 else ''}\n" for n in range(2 * pairs))
    timed("ninja", "-C", directory := write_ninja(scratch / "scans", rules))
    lines = [line.split("\t") for line in (directory / ".ninja_log").read_text().splitlines()[1:]]
    spans = [int(end) - int(start) for start, end, *_ in lines]
    added = statistics.median(guarded - plain for plain, guarded in zip(spans[::2], spans[1::2], strict=True))
    print(f"Added to a {whole:.1f} s compile against MLIR's headers: {added:.0f} ms, {added / whole / 10:.2f}%")


def one_rule(scratch, title, command, turns):
    """Compares the builds of a single rule, which has an empty directory `work` to itself."""

    def way(name, prefix):
        directory = write_ninja(scratch / name, f"rule only\n  command = {prefix} {command}\nbuild never: only\n")

        def build():
            shutil.rmtree(directory / "work", ignore_errors=True)
            return timed("ninja", "-C", directory)

        return build

    report(title, take_turns({"plain": way("plain", ""), "inkdry-launch": way("launch", LAUNCH)}, turns), truediv, "x")


def nested_configure(scratch):
    """The checks are of the kinds that LLVM makes."""
    headers = "dlfcn errno fcntl link malloc pthread signal sys/mman sys/stat sys/time termios unistd absent mach/mach"
    checks = [f"check_include_file({name}.h H{n})" for n, name in enumerate(headers.split())]
    checks += [f"check_symbol_exists({name} unistd.h S{name})" for name in ("isatty", "pread", "sbrk", "sysconf", "no")]
    checks += [f"check_cxx_compiler_flag(-W{name} F{name})" for name in ("all", "extra", "shadow", "undef", "none")]
    modules = [f"include(Check{name})" for name in ("IncludeFile", "SymbolExists", "CXXCompilerFlag")]
    lines = ["cmake_minimum_required(VERSION 3.20)", "project(p C CXX)", *modules, *checks, ""]
    source = os.environ.get("LLVM_SOURCE") or Project(scratch).write({"CMakeLists.txt": "\n".join(lines)}).source
    one_rule(scratch, "A nested CMake configure", f"cmake -G Ninja -S {source} -B work", 5)


def many_opens(scratch):
    """The files are in the guarded tree, where each open costs most."""
    (files := scratch / "files").mkdir()
    for number in range(50_000):
        (files / str(number)).write_text("x")
    script = "import sys\nfor number in range(50_000):\n    open(f'{sys.argv[1]}/{number}').read()\n"
    (scratch / "read.py").write_text(script)
    (scratch / "CMakeCache.txt").touch()  # which makes all of this one build directory
    one_rule(scratch, "One action that opens 50,000 files", f"{sys.executable} ../read.py {files}", 5)


def autotools(scratch):
    """Three of binutils' libraries, each with its nested configure. The archive is Debian's binutils-source."""
    (archive,) = Path("/usr/src/binutils").glob("binutils-*.tar.xz")
    (source := scratch / "src").mkdir()
    run("tar", "xf", archive, "--strip-components=1", "--exclude=testsuite/*/*", cwd=source, check=True)

    def way(name, *runner):
        def build():
            shutil.rmtree(directory := scratch / name, ignore_errors=True)
            directory.mkdir()
            run(source / "configure", "--disable-multilib", cwd=directory, check=True)
            return timed(*runner, "make", "-C", directory, JOBS, "all-libiberty", "all-libsframe", "all-zlib")

        return build

    ways = {"plain": way("plain"), "inkdry run": way("run", INKDRY, "run", "--")}
    report("binutils' libiberty, libsframe and zlib", take_turns(ways, 5, warm_up=0), truediv, "x")


def growth(scratch):
    """Ten times the work should take at most ten times the CPU."""

    def long_action(directory, size):
        rounds = "open(f'f{n}', 'w').close(); [os.path.exists(f'/absent/{n}/{m}') for m in range(30)]; open(f'f{n}')"
        (directory / "busy.py").write_text(f"import os\nfor n in range({size * 10}): {rounds}\n")
        return f"all: ; {sys.executable} busy.py\n", "-j1"

    def held_readers(directory, size):
        return f"all: {' '.join(f'r{n}' for n in range(size))} made\nr%: ; cat made > $@\nmade: ; touch $@\n", "-j"

    def sub_makes(directory, size):
        (directory / "sub.mk").write_text("out%: ; touch $@\n")
        return f"all: {' '.join(f's{n}' for n in range(size))}\ns%: ; $(MAKE) -f sub.mk out$*\n", JOBS

    def cpu(kind, size):
        (directory := scratch / f"{kind.__name__}{size}").mkdir()
        makefile, jobs = kind(directory, size)
        (directory / "Makefile").write_text(makefile)
        return timed(INKDRY, "run", "--", "make", "-C", directory, jobs)[1]

    print("CPU time at ten times the size")
    for kind in (long_action, held_readers, sub_makes):
        print(f"  {kind.__name__:24} {cpu(kind, 300) / cpu(kind, 30):8.1f}x", flush=True)


def answering(scratch):
    coordinator.main(scratch, 5000)


def large_plan(scratch):
    count = 50_000

    def way(name, prefix, *runner):
        flags = " ".join(f"-I/some/include/directory/{number}" for number in range(20))
        edges = "".join(f"build lib{number // 50}/f{number}.o: cc f.c\n" for number in range(count))
        rules = f"rule cc\n  command = {prefix} cc {flags} -c $in -o $out\n  generator = 1\n{edges}"
        directory = write_ninja(scratch / name, rules)
        (directory / "f.c").write_text("int f;\n")
        for number in range(count):
            (directory / f"lib{number // 50}").mkdir(exist_ok=True)
            (directory / f"lib{number // 50}/f{number}.o").touch()

        def build(stale):
            for path in stale:
                (directory / path).unlink()
            return timed(*runner, "ninja", "-C", directory)

        return build

    ways = {
        "plain": way("plain", ""),
        "inkdry-launch": way("launch", LAUNCH),
        "inkdry run": way("run", "", INKDRY, "run", "--"),
    }
    for title, stale in (("Added to a no-op build", []), ("Added to a one-file rebuild", ["lib7/f350.o"])):
        results = take_turns({name: lambda build=build, stale=stale: build(stale) for name, build in ways.items()}, 11)
        report(f"{title} of 50,000 rules", results, lambda one, base: one - base, " s")


USUAL = (
    empty_action,
    small_files,
    tablegen,
    mlir_compile,
    nested_configure,
    many_opens,
    answering,
    large_plan,
    autotools,
    growth,
)
PARTS = {part.__name__: part for part in (*USUAL, empty_action_make, small_files_make)}

if __name__ == "__main__":
    ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # so that each coordinator's CPU time is counted
    for chosen in [PARTS[name] for name in sys.argv[1:]] or USUAL:
        with tempfile.TemporaryDirectory() as place:
            os.environ["XDG_STATE_HOME"] = f"{place}/user-state"
            chosen(Path(place))
