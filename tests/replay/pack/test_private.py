"""Bundles, kept scripts and reports give away no private file and no secret."""

import hashlib
import os
import shutil

import pytest

from launcher.log.bundle.contents import open_recording
from tests.support.project import inkdry, run
from tests.support.replays import as_json, assert_identical, base_names, ninja_project, reasons

TOKEN = "madeup7f3a91c2e5"
PEM = f"-----BEGIN PRIVATE KEY-----\nmadeup{'A' * 58}\n-----END PRIVATE KEY-----\n"


def packed(build, bundle, *options, env=None):
    """The report of `pack`, and all the bytes that the receiver can get out of the bundle."""
    report = as_json("pack", build, "-o", bundle, *options, env=env, status=0)
    opened = open_recording(str(bundle)).bundle
    contents = b"".join(piece for digest in opened.contents for piece in opened.pieces(digest))
    return report, contents + repr(opened.facts).encode() + run("zstd", "-dc", bundle).stdout.encode()


@pytest.fixture(params=[0o022, 0o077], ids=["umask 022", "umask 077"])
def umask(request):
    before = os.umask(request.param)
    yield request.param
    os.umask(before)


def test_private_files_and_what_is_made_of_them_stay_out_unless_named(project, tmp_path, umask):
    private = {"signing.key": "madeup1", ".env": "madeup2", "server.txt": PEM, "api_token": "madeup3"}
    private |= {"notes": "madeup4", "closed/inside": "madeup5"} if umask == 0o022 else {}
    sources = {"token.c": "int next2, token=0;\nvoid f(void) { token=next2; }\n", "gen.sh": "echo made", "data": "text"}
    project.write(private | sources | {"tested": "madeup6"})
    for name in private.keys() - {".env", "server.txt", "closed/inside"}:
        (project.source / name).chmod(0o600)
    if umask == 0o022:
        (project.source / "closed").chmod(0o700)
    rules = {f"sum{number}:": f"cksum < {name} > sum{number}" for number, name in enumerate(private)}
    rules |= {"copy:": "cat signing.key > copy", "again: copy": "rev copy > again", "last: again": "wc -c again > last"}
    rules |= {
        "ready:": "test -s tested && touch ready",
        "token.o:": "gcc -c token.c",
        "made:": "sh gen.sh < data > made",
    }
    build = ninja_project(project, rules)

    report, bytes_ = packed(build, tmp_path / "bundle")
    assert base_names(report["left_out"]) == base_names([*private, "copy", "again"])
    assert b"madeup" not in bytes_
    assert hashlib.sha256(b"madeup6").hexdigest().encode() not in bytes_
    assert "signing.key" in inkdry("pack", build, "-o", tmp_path / "bundle").stderr

    report, bytes_ = packed(build, tmp_path / "named", *(f"--include={name}" for name in private))
    assert (report["left_out"], b"madeup1" in bytes_, b"madeup6" in bytes_) == ({}, True, False)
    shutil.rmtree(build)
    assert_identical(as_json("replay", tmp_path / "named"), len(rules))
    report = as_json("replay", tmp_path / "bundle", status=1)
    assert (report["identical"], report["divergent"]) == (3, [])


def test_a_generated_file_with_the_mode_of_mktemp_is_remade_by_its_producer(project, tmp_path):
    rules = {"a:": "t=$(mktemp -p .) && echo text > $t && mv $t a", "b: a": "cat a > b", "c: b": "cat b > c"}
    report, _ = packed(build := ninja_project(project, rules), tmp_path / "bundle", "--only", "b", "--only", "c")
    assert base_names(report["left_out"]) == ["a"]
    shutil.rmtree(build)
    assert_identical(as_json("replay", tmp_path / "bundle"), 3)


def test_a_secret_comes_from_the_replayers_environment_and_is_written_nowhere(project, tmp_path):
    rules = {"a.o:": f"gcc -DAPI_TOKEN='\"{TOKEN}\"' -c a.c", "a.a: a.o": "ar rc a.a a.o"}
    rules |= {"noisy:": f"echo {TOKEN} $(date +%N) > noisy", "scripted:": "sh configured.sh > scripted"}
    files = {"a.c": "char text[] = API_TOKEN;\n", "configured.sh": f"API_TOKEN={TOKEN}\n"}
    env = {"API_TOKEN": TOKEN}
    build = ninja_project(project, rules, files, env)
    report, bytes_ = packed(build, tmp_path / "bundle")
    assert (base_names(report["left_out"]), TOKEN.encode() in bytes_) == (["a.o", "configured.sh"], False)

    shown = inkdry("replay", build, "--vary", "--only", "noisy", env=env).output
    assert ("- ${secret.API_TOKEN} " in shown, TOKEN in shown) == (True, False)
    shutil.rmtree(build)
    replay = ("replay", tmp_path / "bundle", "--only", "a.[oa]")
    assert reasons(as_json(*replay, status=1)) == {("secret", None), ("missing input", "a.o")}
    assert as_json(*replay, env={"API_TOKEN": "another0123456789"}, status=1)["divergent"] == []
    report = as_json(*replay, "--keep", env=env | {"TMPDIR": tmp_path})
    assert_identical(report, 2)
    script = next(script for action, script in report["kept"].items() if action.endswith("a.o"))
    assert TOKEN not in run("cat", script).stdout
    assert (run(script, env=env).returncode, "API_TOKEN" in run(script).stderr) == (0, True)
