"""Build files that are damaged, endless or explosive give a plan or a UserError, and nothing else."""

import contextlib
import os
import shutil
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from launcher.errors import UserError
from launcher.plan.api import Invocation, Job
from launcher.plan.cmake import build_dir
from launcher.plan.load import open_plan, roots_of
from launcher.plan.make.database import parse_database
from launcher.plan.make.graph import graph_of_rules
from launcher.plan.make.query import MakefileRules
from launcher.plan.paths import Paths
from launcher.plan.tool_args import of_make
from tests.support.plans import logged, opened, request_names, shell_job, tool_of
from tests.support.project import GENERATORS, Project, run

FUZZ = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 100)),
    database=None,
)
SCRAPS = (b"$", b"$\n", b"${", b"$(", b":", b"|", b"||", b"|@", b"\n", b"\n\t", b"\\", b"\\\n", b'"', b"#", b"=", b" ")
EDITS = st.lists(
    st.tuples(
        st.floats(0, 1),
        st.sampled_from((0, 0, 1, 2, 5, 20, 200)),
        st.one_of(st.sampled_from(SCRAPS), st.binary(max_size=4), st.floats(0, 1)),
    ),
    min_size=1,
    max_size=4,
)
NINJA_FILES = {
    "build.ninja": """
        flag = stamp
        rule run
          command = touch $out ${flag} && echo "$out: in" > $out.d
          depfile = $out.d
          deps = gcc
        rule copy
          command = cp $in $out
          restat = 1
        build list.dd: copy list.in
        build a | b: run in || list.dd |@ c
          dyndep = list.dd
        subninja sub.ninja
        build all: phony a c
        default all
    """,
    "sub.ninja": "build c: run in\n  flag = $flag\n",
    "list.in": "ninja_dyndep_version = 1\nbuild a | extra: dyndep | c\n",
    "in": "",
}


def damage(content, edits):
    """Replace some stretches of a file with scraps of syntax, with noise, or with another stretch of itself."""
    for place, removed, added in edits:
        start = int(place * len(content))
        if isinstance(added, float):
            added = content[int(added * len(content)) :][:40]
        content = content[:start] + added + content[start + removed :]
    return content


def question(directory, tool):
    invocation = Invocation(tool, shutil.which(tool), (tool,), str(directory), {}, time.time())
    plan = open_plan(invocation, roots_of(str(directory)), "/dev/null/plans")
    rules = logged(plan).rules
    assert len({rule.id for rule in rules}) == len(rules)
    for step in map(plan.rule_at, range(len(rules))):
        plan.due(step, ()), plan.finished(step), plan.ordered(0, step.index), plan.stale()
        for line in step.commands:
            plan.identify(shell_job(line, tool, "-f", f"CMakeFiles/{step.target}.dir/build.make"))
    plan.use(None), plan.output_directories()


def survives(directory, tool, path, edits):
    good = path.read_bytes()
    path.write_bytes(damage(good, edits))
    try:
        question(directory, tool)
    except UserError as error:
        assert "\n" not in str(error)
    finally:
        path.write_bytes(good)


@pytest.fixture(scope="module")
def ninja_build(tmp_path_factory):
    directory = Project(tmp_path_factory.mktemp("fuzz")).write(NINJA_FILES).source
    run("ninja", cwd=directory, check=True)
    question(directory, "ninja")
    return directory


@FUZZ
@given(st.sampled_from(("build.ninja", "build.ninja", "sub.ninja", "list.dd", ".ninja_log", ".ninja_deps")), EDITS)
def test_damaged_files_of_ninja(ninja_build, name, edits):
    survives(ninja_build, "ninja", ninja_build / name, edits)


@pytest.fixture(scope="module", params=GENERATORS)
def cmake_build(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("fuzz")).copy("corpus/race-undeclared-byproduct")
    request_names(project.binary)
    project.configure("-DFIXED=ON", generator=request.param, way="plain")
    globs = "*.ninja", "CMakeFiles/*.ninja", "CMakeFiles/Makefile2", "CMakeFiles/parser.dir/*.*", ".cmake/**/target-*"
    files = sorted(path for glob in globs for path in project.binary.glob(glob))
    return project.binary, tool_of(request.param), [*files, project.source / "CMakeLists.txt"]


@FUZZ
@given(st.integers(0, 100), EDITS)
def test_damaged_files_of_cmake(cmake_build, choice, edits):
    directory, tool, files = cmake_build
    survives(directory, tool, files[choice % len(files)], edits)


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    makefile = "all: a b\\ c | d\na: X = 1\na d &: e\n\techo\nb\\ c::\n\techo $(X)\n%.o: %.c\n\techo\ne: all\n"
    directory = Project(tmp_path_factory.mktemp("fuzz")).write({"Makefile": makefile}).source
    return directory, run("env", "-i", "make", "-pnrR", cwd=directory, check=True).stdout.encode()


@FUZZ
@given(EDITS)
def test_a_damaged_database_of_make(database, edits):
    directory, printed = database
    with contextlib.suppress(UserError):
        found = parse_database(os.fsdecode(damage(printed, edits)))
        makefile = MakefileRules(found.version, found.variables, found.files, ("Makefile",), "all", {})
        graph = graph_of_rules(makefile, [], Paths(str(directory), roots_of(str(directory))))
        assert all(index not in rule.after for index, rule in enumerate(graph.rules))


@FUZZ
@given(st.lists(st.text("-jfC= \\$'\"&;<>ab\udcff")), st.text("-jf= \\$ab"))
def test_any_command_line(ninja_build, words, flags):
    assert set(of_make(["make", *words], {"MAKEFLAGS": flags}).variables) >= set(
        of_make(["make", *words], {}).variables
    )
    assert not build_dir.is_bookkeeping(words)
    invocation = Invocation("ninja", "ninja", ("ninja", "--", *words), str(ninja_build), {}, time.time())
    plan = open_plan(invocation, roots_of(str(ninja_build)), str(ninja_build / "plans"))
    assert plan.identify(Job(tuple(words), ())) is None
    assert plan.use(None).plan == "build.ninja"


DOUBLING = "a = 0123456789\n" + "a = $a$a\n" * 40
RULE_DOUBLING = "".join(f"  v{depth} = $v{depth + 1}$v{depth + 1}\n" for depth in range(50))


@pytest.mark.parametrize(
    ("manifest", "complaint"),
    [
        (DOUBLING, "variables expand to more than"),
        (f"rule r\n  command = $v0\n{RULE_DOUBLING}build a: r\n", "unexpected variable"),
        ("rule r\n  command = $rspfile\n  rspfile = $command\nbuild a: r\n", "form a cycle"),
        ("include build.ninja\n", "nested more than"),
        ("include /dev/zero\n", "not a regular file"),
        ("include pipe\n", "not a regular file"),
        ("include huge\n", "past the limit"),
        ("include missing\n", "cannot read"),
        ("#\nbuild a: nothing\n", r"build.ninja':2: unknown rule"),
    ],
    ids=lambda value: value[:20],
)
def test_a_manifest_past_a_limit_is_refused(project, manifest, complaint):
    directory = project.write({"build.ninja": manifest, "huge": ""}).source
    os.mkfifo(directory / "pipe")
    os.truncate(directory / "huge", 3 << 30)
    with pytest.raises(UserError, match=complaint):
        opened(directory, "ninja")


def test_variables_of_cmakes_makefiles_that_explode_are_refused(project):
    project.copy("corpus/ok-phony-header").configure(generator=GENERATORS[1], way="plain")
    doubling = "".join(f"V{depth} = $(V{depth + 1})$(V{depth + 1})\n" for depth in range(50))
    for text, complaint in [(f"{doubling}V50 = x", "expand to more than"), ("V0 = $(V0)", "form a cycle")]:
        (project.binary / "CMakeFiles/app.dir/flags.make").write_text(f"C_FLAGS = $(V0)\n{text}\n")
        with pytest.raises(UserError, match=complaint):
            opened(project.binary, "make")
