"""`inkdry check --fix` for makefiles and Ninja manifests, and on files that users have edited."""

import pytest

from launcher.analysis.findings import Finding, FixFileLines
from launcher.errors import UserError
from launcher.log.load import load
from launcher.log.records import Header, Log
from launcher.report.fix_file import write_fix_file
from tests.analysis.fixes.pasting import Built
from tests.analysis.fixes.races import NINJA, Race
from tests.support.project import inkdry, run


def early_reader(name):
    return f"all: {name} out\n{name}:\n\ttouch $@\nout:\n\tcp {name} $@\n"


def test_one_file_serves_each_makefile_and_keeps_the_default_goal(project, tmp_path):
    fix = tmp_path / "my fixes.mk"
    top = "all: lib x/lib\n.PHONY: lib x/lib\nlib x/lib:\n\t$(MAKE) -C $@\n"
    files = {
        "Makefile": early_reader("a") + top,
        "lib/Makefile": early_reader("b"),
        "x/lib/Makefile": early_reader("c"),
    }
    built = Built(project, Race(files, ""))
    assert len(built.faults()) == 3
    line = inkdry("check", project.source, "--fix", fix).stdout.splitlines()[-1].split("`")[1]
    project.write({name: f"{line}\n{text}" for name, text in files.items()})
    for directory in (".", "lib", "x/lib"):
        assert built.clean().plain("-C", directory, "out").returncode == 0
    assert built.faults() == []
    assert all((project.source / name).exists() for name in ("out", "lib/out", "x/lib/out"))
    text = fix.read_text()
    assert (inkdry("check", project.source, "--fix", fix).returncode, fix.read_text()) == (0, text)


def test_ninja_gets_one_statement_for_a_source_however_often_it_is_added_to(project):
    manifest = f"{NINJA}rule join\n  command = cat $in a b more > $out\nbuild out: join v.c\n"
    manifest += "build a: copy value\nbuild b: copy value\n"
    built, fix = Built(project, Race({"build.ninja": manifest, "more": ""}, "")), project.source.with_name("fix.ninja")
    write_fix_file(str(fix), built.faults(), load(str(project.source)))
    project.write({"build.ninja": f"{manifest}build more: copy value\ninclude {fix}\n"})
    write_fix_file(str(fix), built.faults(), load(str(project.source)))
    (project.source / "more").unlink()
    assert "build v.c: phony a b more\n" in fix.read_text()
    assert built.clean().plain("out").returncode == 0
    assert built.faults() == []
    built.plain("-t", "clean")
    assert (project.source / "v.c").exists()


def add_edge(file, target):
    additions = (FixFileLines("${BUILD}", (f"add_dependencies({target} gen)",), (target, "gen")),)
    facts = {"kind": "missing-dependency", "severity": "error", "paths": (), "message": "m", "language": "cmake"}
    finding = Finding(**facts, fix=additions[0].lines[0], additions=additions)
    return write_fix_file(str(file), [finding], Log(header=Header(roots={})))


EDITS = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "no-comments": lambda text: "".join(line for line in text.splitlines(True) if "#" not in line),
    "own-function": lambda text: f"function(mine)\nendfunction()\n{text}",
    "formatted": lambda text: text.replace("endfunction()", "ENDFUNCTION (inkdry_add_missing_edges)").strip(),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_file_keeps_its_edges_and_gains_the_new_one(project, edit):
    targets = "".join(f"add_custom_target({name} COMMAND cat made)\n" for name in "ab")
    head = "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nadd_custom_target(gen COMMAND touch made)\n"
    fix = project.write({"CMakeLists.txt": head + targets}).source / "fix.cmake"
    add_edge(fix, "a")
    fix.write_bytes(EDITS[edit](fix.read_text()).encode())
    fix.chmod(0o640)
    assert [add_edge(fix, name)[:7] for name in "ab"] == ["added 0", "added 1"]
    assert (fix.stat().st_mode & 0o777, b"\r\n" in fix.read_bytes()) == (0o640, edit == "windows")
    project.configure(f"-DCMAKE_PROJECT_INCLUDE={fix}", way="plain")
    for name in "ab":
        run("ninja", "-C", project.binary, name, check=True)
        (project.binary / "made").unlink()


def test_a_comment_with_accents_survives_an_ascii_locale(project):
    Built(project, Race({"Makefile": early_reader("a")}, "")).faults()
    fix, env = project.source / "fix.mk", {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    fix.write_bytes("# Zo\u00eb\ninkdry_default_goal :=\n.DEFAULT_GOAL :=\n".encode())
    inkdry("check", project.source, "--fix", fix, env=env)
    assert {"# Zo\u00eb", "  out: a"} <= set(fix.read_text("utf-8").splitlines())


@pytest.mark.parametrize("spoil", [lambda text: text.encode("utf-16"), lambda text: b"set(MINE 1)\n"])
def test_any_other_file_is_left_as_it_is(tmp_path, spoil):
    add_edge(fix := tmp_path / "fix.cmake", "a")
    fix.write_bytes(content := spoil(fix.read_text()))
    with pytest.raises(UserError, match="is not a fix file in UTF-8"):
        add_edge(fix, "b")
    assert fix.read_bytes() == content
