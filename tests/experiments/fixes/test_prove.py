"""`inkdry check --prove`: each result is one that was seen, and the user's trees stay as they are."""

import json
import os
import shutil
import socket
from select import select

import pytest
from msgspec.structs import replace

from launcher.analysis.findings import Edit
from launcher.experiments.fixes.prove import apply, prove
from launcher.log.load import load
from tests.analysis.fixes.pasting import Built
from tests.analysis.fixes.races import EARLY_READER, HEADER, NINJA, RACES, Race, makefile
from tests.support.findings import REPORT_ONLY, checked, faults, keep_going
from tests.support.project import MAKE, inkdry, run
from tests.support.project import NINJA as NINJA_GENERATOR

UPDATE = "cat list > $@.old; echo $@ | cat $@.old - > list; rm $@.old; touch $@"
MORE = {
    "two-targets": makefile("all: a b\na b: value\n\tcp value a; cp value b\n"),
    "two-sub-makes": makefile(".PHONY: a b\nall: a b\na b:\n\t$(MAKE) -C lib x $@\n")
    | {"lib/Makefile": "x a b: ../value\n\tcp $< $@\n"},
    "updates": makefile(f"all: a b\na:\n\t{UPDATE}\nb:\n\t{UPDATE} # b\n", list=""),
    "updates-ninja": {
        "build.ninja": f"rule r\n  command = sleep 0.1; {UPDATE.replace('$@', '${out}')}\nbuild a: r\nbuild b: r\n",
        "list": "",
    },
    "rewritten": makefile("all: stamp prog\nstamp:\n\tcat value > gen.h; touch $@\nprog:\n\tcc main.c -o $@\n")
    | {"gen.h": "#define VALUE 1\n"},
    "wrong-in-silence": makefile(f"all: gen.h out\n{HEADER}out:\n\tcat gen.h > $@; true\n"),
}


def state(*trees):
    return {file: (file.lstat().st_mtime_ns, file.lstat().st_size) for tree in trees for file in tree.rglob("*")}


def proofs(directory, change=lambda finding: finding):
    found, log = [change(finding) for finding in faults(directory)], load(str(directory))
    trees = [type(directory)(tree) for tree in log.roots.directories.values()]
    before = state(*trees)
    proved = prove(found, log)
    assert state(*trees) == before
    return [finding.proof_lines() for finding in proved]


def built(project, files):
    result = Built(project, files if isinstance(files, Race) else Race(files, ""))
    assert result.faults()
    return result.directory


@pytest.mark.parametrize("name", MORE)
def test_a_fix_is_proven(project, name):
    """The fixes of `RACES` are proven where they are pasted."""
    ((result, *steps),) = proofs(built(project, MORE[name]))
    assert (result, [step.partition(":")[0] for step in steps]) == ("proven", ["without the fix", "with the fix"]), (
        steps
    )


@pytest.mark.parametrize(
    ("name", "generator", "seen"),
    [
        ("shadowed-header", NINJA_GENERATOR, "succeeds, but CMakeFiles/app.dir/main.c.o differs"),
        ("rule-in-two-targets", MAKE, "runs two commands that write table.c at once"),
    ],
)
def test_cmake(project, name, generator, seen):
    project.copy(f"corpus/race-{name}").configure(generator=generator)
    project.build(*keep_going(generator), jobs=1, env=REPORT_ONLY)
    ((result, before, _),) = proofs(project.binary)
    assert result == "proven"
    assert seen in before


@pytest.mark.parametrize(
    ("files", "wrong"),
    [
        (RACES["recursive-prerequisite"].files, "prog: | lib"),
        (EARLY_READER, "all: gen.h"),
        (MORE["wrong-in-silence"], "out: value"),
        (MORE["two-sub-makes"], "all: | a"),
    ],
)
def test_a_fix_that_only_looks_right_is_not_cured(project, files, wrong):
    edits = (Edit("${SOURCE}/Makefile", wrong),)
    ((result, *_),) = proofs(built(project, files), lambda finding: replace(finding, edits=edits))
    assert result == "not cured"


def test_a_fix_that_changes_what_the_producer_makes_is_not_cured(project):
    directory = built(project, makefile("all: a b\nb: N = 5\na:\n\techo $(N) > $@\nb:\n\tcp a $@\n"))
    assert "inherit the reader's N" in faults(directory)[0].advice
    ((result, _, after),) = proofs(directory)
    assert (result, after) == ("not cured", "with the fix: `make b` makes another a than `make a` does")


def test_a_producer_that_differs_in_every_run_is_no_verdict_on_the_fix(project):
    assert proofs(built(project, makefile("all: a b\na:\n\tdate +%N > $@\nb:\n\tcp a $@\n")))[0][0] == "proven"


def test_what_cannot_be_tried_says_why(project):
    directory = built(project, makefile("all: a b\na b:\n\techo $@ > tmp; mv tmp $@\n"))
    assert proofs(directory) == [["could not be tried", "its fix is advice, and no code"]]


def test_a_rule_that_only_changes_a_mode_is_not_taken_for_a_failed_fix(project):
    files = makefile("all: stamp out\nstamp:\n\tchmod +x tool; touch $@\nout: tool\n\t./tool > $@\n", tool="echo 1")
    assert proofs(built(project, files))[0][0] == "could not be tried"


def test_a_build_that_fails_for_another_reason_is_no_verdict_on_the_fix(project):
    directory = built(project, EARLY_READER)
    project.write({"main.c": '#include "gen.h"\n#error broken'})
    ((result, why),) = proofs(directory)
    assert (result, why.startswith("the build fails in the right order too")) == ("could not be tried", True)


@pytest.mark.parametrize("sandbox", ["overlay", "copy", "none"])
def test_a_rule_changes_nothing_outside_the_copy(project, tmp_path, monkeypatch, sandbox):
    """Old versions of bubblewrap have no overlays, and containers often have no bubblewrap."""
    (outside := tmp_path / "outside").mkdir()
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{outside}")  # or the sandbox's own /tmp would hide it
    os.mkfifo(outside / "pipe")
    with socket.create_server(("127.0.0.1", 0)) as server, open(outside / "pipe", "r+b", buffering=0) as pipe:
        deploy = f"touch {outside}/file; echo > {outside}/pipe; echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        command = f"cat {project.source}/gen.h > $out && echo > /dev/stderr && bash -c '{deploy}; true'"
        manifest = f"{NINJA}rule deploy\n  command = {command}\nbuild gen.h: copy value\nbuild out: deploy\n"
        directory = built(project, {"build.ninja": manifest})
        assert select([pipe, server], [], [], 0)[0] == [pipe, server]
        pipe.read(10), server.accept()[0].close(), (outside / "file").unlink()

        (project.source / "build.ninja").chmod(0o444)
        old = tmp_path / "bwrap"
        old.write_text(f'#!/bin/sh\ngrep -qa -e --overlay "/dev/fd/$2" && exit 1\nexec {shutil.which("bwrap")} "$@"\n')
        old.chmod(0o755)
        if sandbox != "overlay":
            found = str(old) if sandbox == "copy" else None
            monkeypatch.setattr("launcher.experiments.fixes.prove.find_bubblewrap", lambda: (found, None))
        ((result, *steps),) = proofs(directory)
        assert (result, os.listdir(outside), select([pipe, server], [], [], 0)[0]) == ("proven", ["pipe"], []), steps


def test_an_input_that_was_raised_to_a_warning(project):
    Built(project, Race(makefile("out:\n\tcp value out\n"), "")).findings()
    result = inkdry("check", project.source, "--strict-inputs", "--prove", "--format", "json")
    (finding,) = json.loads(result.stdout)["findings"]
    assert (result.returncode, finding["fix"], finding["proof"]["result"]) == (1, "out: value", "proven")


def test_text(project):
    text = inkdry("check", built(project, EARLY_READER), "--prove").stdout
    assert "  proof:     proven\n             without the fix: with no gen.h yet, `make prog` fails: main.c:1:" in text
    assert "with the fix: `make prog` makes gen.h first, and succeeds" in text


def test_a_log_without_its_project(project):
    directory = built(project, EARLY_READER)
    found, log = checked(directory).findings, load(str(directory))
    run("rm", "-r", directory, check=True)
    assert prove(found, log)[0].proof.steps == (f"the project's files are not at {directory} on this machine",)


def test_an_edit_keeps_to_its_own_statement_and_to_the_files_line_endings():
    text = "\ufeffbuild a: r b2\r\n# build a: r b\r\nbuild a: r b\r\n"
    assert apply(Edit("", "x $\n y", "build a: r b"), text) == "\ufeffbuild a: r b2\r\n# build a: r b\r\nx $\r\n y\r\n"
    assert apply(Edit("", "x", "build c"), text) is None
    assert apply(Edit("", "b: a"), "all: b") == "all: b\nb: a\n"
