"""Commands that no filter watches: guarded beforehand from their words, and checked afterwards by their depfile."""

import errno

import pytest

from tests.support.findings import checked
from tests.support.project import INKDRY, LAUNCH, TESTS, finish, run, shown, start

RULES = """
rule run
  command = $c
rule cc
  command = gcc $flags -MD -MF $out.d -c $in -o $out
  depfile = $out.d
  deps = gcc
"""


@pytest.fixture(scope="module")
def blind(tmp_path_factory):
    program = tmp_path_factory.mktemp("blind") / "no_listener"
    run("cc", TESTS / "support/no_listener.c", "-o", program, check=True)
    return [program, str(errno.ENOSYS)]


@pytest.fixture
def ninja(project, blind):
    """Builds with no listener. The reader comes first in the file, and nothing orders it after the producer."""

    def build(reader, made, making, files, jobs=4, plain=False, **options):
        manifest = f"{RULES}build {reader}\nbuild {made}: run\n  c = sleep 0.3 && {making}\n"
        project.write(files | {"build.ninja": manifest})
        wrapper = [] if plain else [*blind, INKDRY, "run", "--"]
        return run(*wrapper, "ninja", f"-j{jobs}", *options.pop("goals", ()), cwd=project.source, **options)

    return build


def faults(project):
    return [finding.kind for finding in checked(project.source).findings if finding.severity != "note"]


HEADER = "gen/x.h", "echo 'int x;' > gen/x.h"
LIBRARY = "gen/libx.a", "gcc -c x.c -o gen/x.o && ar rc gen/libx.a gen/x.o"
RACES = {
    "nested": ("a.o: cc a.c\n  flags = -Igen", *HEADER, {"a.c": '#include "sub/b.h"', "sub/b.h": "#include <x.h>"}),
    "generated-includes-generated": (
        "a.o: cc a.c\nbuild gen/y.h: run\n  c = echo '#include \"x.h\"' > gen/y.h",
        *HEADER,
        {"a.c": '#include "gen/y.h"'},
    ),
    "forced": ("a.o: cc a.c\n  flags = -Igen -include x.h", *HEADER, {"a.c": ""}),
    "by-macro": ("a.o: cc a.c\n  flags = -Igen '-DH=<x.h>'", *HEADER, {"a.c": "#include H"}),
    "computed": ("a.o: cc a.c\n  flags = -Igen", *HEADER, {"a.c": "#define S(x) #x\n#include S(x.h)"}),
    "incbin": ("a.o: cc a.c", "blob", "echo b > blob", {"a.c": 'asm(".incbin \\"blob\\"");'}),
    "library": (
        "app: run\n  c = gcc m.c -Lgen -lx -o app",
        *LIBRARY,
        {"m.c": "int x(void); int main(void) { return x(); }", "x.c": "int x(void) { return 0; }"},
    ),
    "word": ("out: run\n  c = mkdir -p d && cd d && sort --output=../out ../gen/x.h", *HEADER, {}),
    "redirect": ("out: run\n  c = sort < gen/x.h > out", *HEADER, {}),
    "program": ("out: run\n  c = PATH=gen:$$PATH tool > out", "gen/tool", "cp /bin/true gen/tool", {}),
    "tablegen": (
        "a.inc: run\n  c = llvm-tblgen-19 -I gen a.td -o a.inc",
        "gen/x.td",
        "echo 'class X;' > gen/x.td",
        {"a.td": '// include "no.td"\ninclude "x.td"\ndef a : X;'},
    ),
}


@pytest.mark.parametrize("name", RACES)
def test_a_file_that_is_due_is_waited_for(project, ninja, name):
    assert ninja(*RACES[name], plain=True, goals=[RACES[name][0].partition(":")[0]]).returncode == 1
    result = ninja(*RACES[name])
    assert result.returncode == 0, result.output
    assert set(faults(project)) == {"missing-dependency"}


def test_a_precompiled_header_is_waited_for(project, ninja):
    files = {"a.c": '#include "p.h"\n', "p.h": "#error not precompiled\n", "real.h": "int x;\n"}
    assert ninja("a.o: cc a.c", "p.h.gch", "gcc -x c-header real.h -o p.h.gch", files).returncode == 0


@pytest.mark.parametrize(
    "source",
    [
        '#if 0\n#include "gen/x.h"\n#endif',
        '#ifdef WITH_X\n#include "gen/x.h"\n#endif',
        '#include <stdio.h>\n#define V 2\n#if V < 2 && defined(EOF)\n#include "gen/x.h"\n#endif',
        '/*\n#include "gen/x.h"\n*/',
    ],
)
def test_an_include_in_a_dead_branch_is_not_held(project, ninja, source):
    assert ninja("a.o: cc a.c", *HEADER, {"a.c": source}).returncode == 0
    assert [action["holds"] for action in shown(project.source)] == [[], []]


@pytest.mark.parametrize("jobs", [1, 4])
def test_a_branch_that_may_be_dead_is_never_refused_and_is_no_finding(project, ninja, jobs):
    source = '#ifdef __hpux\n#include "gen/x.h"\n#endif\n'
    assert ninja("a.o: cc a.c", *HEADER, {"a.c": source}, jobs=jobs).returncode == 0
    assert faults(project) == []


def test_a_wet_file_that_only_the_depfile_shows_is_refused_and_then_known(project, ninja):
    """Only the system's own <assert.h> leads to this header. Its producer waits until the compile has read it."""
    project.write({"gen/features.h": "#include_next <features.h>\n", "a.c": "#include <assert.h>\n"})
    making = "until [ -e a.s ]; do sleep 0.05; done; sleep 1; echo '#include_next <features.h>' > gen/features.h"
    rules = "a.o: cc a.c\n  flags = -Igen -save-temps", "gen/features.h", making, {}
    assert "refused: a.o reads gen/features.h" in ninja(*rules).output
    assert not (project.source / "a.o").exists()

    (project.source / "gen/features.h").unlink()
    assert ninja(*rules).returncode == 0
    assert "${SOURCE}/gen/features.h" in [one["path"] for one in shown(project.source, "--only", "a.o")[0]["inputs"]]


def test_a_writer_outside_inkdry_is_waited_for(tmp_path, blind):
    (tmp_path / "a.c").write_text('#include "a.h"\n')
    writer = start("sh", "-c", "exec 3> a.h; echo 'int a = ' >&3; echo; sleep 1.5; echo '1;' >&3", cwd=tmp_path)
    writer.stdout.readline()
    run(*blind, LAUNCH, "gcc", "-c", "a.c", cwd=tmp_path, check=True)
    finish(writer, check=True)


def test_what_a_failed_action_left_is_refused(tmp_path, blind):
    (tmp_path / "a.c").write_text('#include "a.h"\n')
    run(*blind, LAUNCH, "sh", "-c", "echo 'int a;' > a.h; false", cwd=tmp_path)
    assert run(*blind, LAUNCH, "gcc", "-c", "a.c", cwd=tmp_path).returncode == 75


def test_a_named_file_that_the_command_changes_is_not_taken_for_an_input(tmp_path, blind):
    for name in ("from", "to"):
        (tmp_path / name).write_text(name)
    run(*blind, LAUNCH, "sh", "-c", "sleep 0.1; cp from to", cwd=tmp_path, check=True)
    assert [one["path"] for one in shown(tmp_path)[0]["inputs"] if one["path"][0] == "$"] == ["${SOURCE}/from"]
