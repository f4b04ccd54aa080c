"""Logs shaped like a build of LLVM, of any size, for benchmarks and for tests that need no real build.

Each library has one TableGen run, 16 compiles and an archive, and every eighth has a program. A compile reads about 500
files, the closure of a dozen includes. As GCC does, it first looks for each header in its library's two include
directories, so it has about 1,000 failed lookups, which differ from one library to the next. Digests are random.
"""

import heapq
import random
from collections.abc import Iterator

from msgspec.structs import replace

from launcher.log.records import Action, Command, Header, Hold, Plan, PlanUse, Rule, Target, Version
from launcher.log.writer import LogWriter, plan_frame

HEADER = Header(
    roots={"SOURCE": "/home/user/project", "BUILD": "/home/user/project-build"},
    host="builder",
    start=1_700_000_000.0,
    build_argv=("ninja", "-j256"),
)
PLAN_ID = "${BUILD}/build.ninja"

_SOURCES = 16
_CORES = 256
_VOCABULARY = """
Alias Analysis Array Block Branch Builder Call Cast Code Constant Cost Data Debug Dense Dominator Emitter
Frame Graph Index Info Inline Instr Legal Live Loop Lower Machine Map Memory Module Node Operand Pass Pattern Printer
Range Region Register Scalar Schedule Select Set Stack Stream String Symbol Table Target Tree Type Value Vector"""
_WORDS = _VOCABULARY.split()
_FLAGS = (
    *("-DGTEST_HAS_RTTI=0", "-D_GNU_SOURCE", "-D__STDC_LIMIT_MACROS", "-fPIC", "-fno-semantic-interposition", "-Wall"),
    *("-fvisibility-inlines-hidden", "-Werror=date-time", "-Wextra", "-Wno-unused-parameter", "-Wwrite-strings"),
    *("-Wcast-qual", "-pedantic", "-Wno-long-long", "-Wimplicit-fallthrough", "-Wsuggest-override", "-O3", "-DNDEBUG"),
    *("-ffunction-sections", "-fdata-sections", "-std=c++17", "-fno-exceptions", "-funwind-tables", "-fno-rtti"),
)
_MAPS = ("-ffile-prefix-map=${SOURCE}=.", "-ffile-prefix-map=${BUILD}=.")
_SETTINGS = {
    "env": {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"},
    "env_names": ("HOME", "LOGNAME", "PWD", "SHELL", "TERM", "USER"),
    "pins": {"TZ": "UTC", "LC_COLLATE": "C", "SOURCE_DATE_EPOCH": "315532800", "PYTHONHASHSEED": "0"},
}


class SyntheticBuild:
    """At least `size` actions and their plan. Each of `races` libraries lacks the edge to a header that it includes.

    With `scattered`, each compile reads a random 500 of 20,000 headers instead, so that sets share next to nothing.
    """

    def __init__(self, size, races=0, scattered=False, seed=0):
        self._seed = seed
        self._random = random.Random(seed)
        self._scattered = scattered
        self._names = set()
        self._make_headers(20_000 if scattered else min(400 + size // 2, 2600))
        self._rules, self._targets, self._libraries = [], [], []
        while len(self._rules) - len(self._libraries) < size:  # each library has one phony rule
            self._plan_library(racy=0 < len(self._libraries) <= races)
        everything = tuple(target.last for target in self._targets)
        self._rules.append(Rule("all", after=everything, phony=True))
        self.plan = Plan(PLAN_ID, "cmake-ninja", "${BUILD}", tuple(self._rules), tuple(self._targets))
        self.use = PlanUse(PLAN_ID, goals=(len(self._rules) - 1,))

    def write(self, path, flush_every=100, lookups=True):
        with open(path, "wb") as file:
            writer = LogWriter(file, HEADER)
            writer.plan(plan_frame(self.plan))
            writer.use(self.use)
            for number, action in enumerate(self.actions(), 1):
                writer.action(action if lookups else replace(action, missing=()))
                if number % flush_every == 0:
                    writer.flush()
            writer.close()
        return path

    def actions(self) -> Iterator[Action]:
        """Made one at a time, in the plan's order, since 50,000 with plain sets would not fit in memory."""
        self._random = random.Random(self._seed)
        self._made, self._ended, self._cores = {}, {}, [HEADER.start] * _CORES
        for library in self._libraries:
            yield self._tablegen(library)
            favourites = self._random.sample(range(len(self._headers)), 10)
            yield from (self._compile(library, index, favourites) for index in library["compiles"])
            yield self._join("archive", library["archive"], ("/usr/bin/ar", "Dqc"))
            if "link" in library:
                yield self._join("link", library["link"], ("/usr/bin/c++", *_FLAGS, "-o"))

    def _name(self):
        while (name := "".join(self._random.sample(_WORDS, 3))) in self._names:
            pass
        self._names.add(name)
        return name

    def _version(self, path):
        digest, size = self._random.randbytes(32).hex(), self._random.randrange(500, 200_000)
        return Version(path, digest, size, mtime_ns=int(HEADER.start * 1e9) - self._random.randrange(10**11))

    def _make_headers(self, count):
        """Each header includes a few earlier ones, mostly from among the first, which are the system's."""
        self._headers, self._spellings, self._closures = [], [], []
        self._tools = [self._version(f"/usr/lib/x86_64-linux-gnu/lib{word.lower()}.so.1") for word in _WORDS[:12]]
        self._programs = {name: self._version(f"/usr/bin/{name}") for name in ("c++", "ar", "llvm-tblgen")}
        for number in range(count):
            system = number < 300
            directory = f"bits{number % 4}" if system else f"llvm/{_WORDS[int(number**0.5) % len(_WORDS)]}"
            spelling = f"/{directory}/{self._name()}.h"
            self._headers.append(self._version(("/usr/include" if system else "${SOURCE}/include") + spelling))
            self._spellings.append(spelling)
            included = [int(number * self._random.random() ** 1.75) for _ in range(5)] if number else []
            closures = () if self._scattered else (self._closures[other] for other in included)
            self._closures.append(frozenset([number]).union(*closures))

    def _add_rule(self, outputs, inputs, after, target, **more):
        name = outputs[0] if outputs else f"order of {target}"
        goal = name.removeprefix("${BUILD}/") if outputs else None
        self._rules.append(Rule(name, outputs, inputs, tuple(after), target, goal=goal, phony=not outputs, **more))
        return len(self._rules) - 1

    def _plan_library(self, racy):
        name, rules = self._name(), self._rules
        where, generator = f"lib/{name}/CMakeLists.txt", f"{name}IncGen"
        header, table = f"${{BUILD}}/include/{name}.h.inc", f"${{SOURCE}}/include/{name}.td"
        tablegen = self._add_rule((header,), (table,), (), generator, location=f"{where}:2", direct=True)
        self._targets.append(Target(generator, "UTILITY", f"{where}:4", first=(tablegen,), last=tablegen))
        earlier = self._random.sample(self._libraries, min(3, len(self._libraries)))
        ordered = [tablegen, *(other["tablegen"] for other in earlier[racy:])]
        order = self._add_rule((), (), ordered, name)
        compiles = [
            self._add_rule(
                (f"${{BUILD}}/lib/{name}/CMakeFiles/{name}.dir/{source}.cpp.o",),
                (f"${{SOURCE}}/lib/{name}/{source}.cpp",),
                (order,),
                name,
                uses_depfile=True,
            )
            for source in (self._name() for _ in range(_SOURCES))
        ]
        archive = self._add_rule((f"${{BUILD}}/lib/lib{name}.a",), self._outputs(compiles), compiles, name)
        depends = tuple(rules[index].target for index in ordered)
        self._targets.append(Target(name, "STATIC_LIBRARY", f"{where}:6", depends, (order,), archive))
        library = {"name": name, "tablegen": tablegen, "compiles": compiles, "archive": archive}
        library |= {"generated": ordered, "unordered": [other["tablegen"] for other in earlier[:racy]]}
        self._libraries.append(library)
        if len(self._libraries) % 8 == 0:
            archives, tool = [other["archive"] for other in self._libraries[-40:]], f"{name}Tool"
            link = library["link"] = self._add_rule(
                (f"${{BUILD}}/bin/{tool}",), self._outputs(archives), archives, tool
            )
            depends = tuple(rules[index].target for index in archives)
            self._targets.append(Target(tool, "EXECUTABLE", f"{where}:9", depends, (link,), link))

    def _outputs(self, indices):
        return tuple(self._rules[index].outputs[0] for index in indices)

    def _tablegen(self, library):
        rule = self._rules[library["tablegen"]]
        argv = ("/usr/bin/llvm-tblgen", "-gen-op-decls", rule.inputs[0], "-o", rule.outputs[0])
        return self._action("tablegen", library["tablegen"], Command(argv, "${BUILD}", **_SETTINGS), 2.0)

    def _join(self, kind, index, tool):
        rule = self._rules[index]
        return self._action(kind, index, Command((*tool, *rule.outputs, *rule.inputs), "${BUILD}", **_SETTINGS), 1.0)

    def _compile(self, library, index, favourites):
        rule, pick, every = self._rules[index], self._random.sample, range(len(self._headers))
        if self._scattered:
            numbers = pick(every, 530)
        else:
            numbers = frozenset().union(*(self._closures[number] for number in pick(favourites, 7) + pick(every, 4)))
        own = [f"${{{root}}}/lib/{library['name']}" for root in ("BUILD", "SOURCE")]
        searched = [*own, "${BUILD}/include", "${SOURCE}/include"]
        output, depfile = rule.outputs[0], f"{rule.outputs[0]}.d"
        argv = ("/usr/bin/c++", *(f"-I{directory}" for directory in searched), *_FLAGS, "-MD", "-MT", output)
        argv += ("-MF", depfile, "-o", output, "-c", *rule.inputs)
        generated = self._outputs(library["generated"] + library["unordered"])
        headers = [self._headers[number] for number in numbers] + [self._made[path] for path in generated]
        return self._action(
            "compile",
            index,
            Command(argv, "${BUILD}", (argv[0], *_MAPS, *argv[1:], f"-frandom-seed={output}"), **_SETTINGS),
            self._random.lognormvariate(1.5, 0.7),
            headers,
            library["unordered"],
            missing=[directory + self._spellings[number] for number in numbers for directory in own],
            directories=searched,
            depfile=depfile,
            depends=[*rule.inputs, *(header.path for header in headers)],
        )

    def _end_of(self, index):
        rule = self._rules[index]
        return max(map(self._end_of, rule.after)) if rule.phony else self._ended[index]

    def _action(self, kind, index, command, seconds, headers=(), unordered=(), **more):
        rule = self._rules[index]
        start = max([heapq.heappop(self._cores), *map(self._end_of, rule.after)])
        holds = tuple(
            Hold(late.id, "read", "running", start, self._ended[other], "released", action=late.id)
            for other in unordered
            if (late := self._rules[other]) and self._ended[other] > start
        )
        end = self._ended[index] = max([start, *(hold.end for hold in holds)]) + seconds + self._random.random() / 10
        heapq.heappush(self._cores, end)
        declared = [self._made.get(path) or self._version(path) for path in rule.inputs]
        outputs = tuple(self._version(path) for path in (*rule.outputs, more.get("depfile")) if path)
        self._made[outputs[0].path] = outputs[0]
        program = self._programs[command.argv[0].rpartition("/")[2]]
        return Action(
            id=rule.id,
            kind=kind,
            commands=(command,),
            target=rule.target,
            plan=PLAN_ID,
            rule=rule.id,
            host=HEADER.host,
            start=start,
            end=end,
            inputs=[program, *self._tools, *declared, *headers],
            outputs=outputs,
            executed=(program.path,),
            holds=holds,
            **more,
        )
