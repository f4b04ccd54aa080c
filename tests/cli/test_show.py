"""`inkdry show`, on a log made by hand."""

import json

import pytest

from launcher.cli.main import main
from launcher.log.records import Command, Hold, Version
from tests.support.logs import action, log_of, written

HEADER_FILE, OBJECT = Version("${BUILD}/gen/a.h", "a1" * 32), Version("${BUILD}/lib/a[1].o", "b2" * 32)
COMPILE = Command(
    ("cc", "-c", "${SOURCE}/a b.c"),
    "${BUILD}",
    ran=("cc", "-ffile-prefix-map=${SOURCE}=.", "-c", "${SOURCE}/a b.c"),
    pins={"TZ": "UTC", "LC_ALL": None},
)
LINK = Command(("sh", "-c", "cc a.o && true"), "${BUILD}", ran=("sh", "-c", "cc -frandom-seed=1 a.o && true"))
ODD = "[red]\x1b[2J\n\udcff"
ACTIONS = [
    action("gen", kind="tablegen", target="IncGen", outputs=(HEADER_FILE,), end=1.5),
    action(
        "obj",
        kind="compile",
        target="lib",
        commands=(COMPILE,),
        host="here",
        inputs=[Version("/usr/include/stdio.h", None), HEADER_FILE],
        outputs=(OBJECT,),
        missing=["/b", "/a"],
        holds=(Hold(HEADER_FILE.path, "read", "running", 0.5, 1.5, "released", action="gen"),),
        end=2.0,
    ),
    action("app", kind="link", target="app", commands=(LINK,), exit=1, end=3.0),
    action(ODD, unchecked="no seccomp", end=4.0),
]


@pytest.fixture
def show(tmp_path, capsys):
    def run(*options, **fields):
        (tmp_path / "log").write_bytes(written(log_of(*ACTIONS, **fields)))
        assert main(["show", str(tmp_path / "log"), *options]) == 0
        text, run.errors = capsys.readouterr()
        return [json.loads(line) for line in text.splitlines()] if "json" in options else text.splitlines()

    return run


def test_the_table(show):
    assert show() == [
        "KIND      TARGET  SECONDS  HELD  READ  WROTE  STATUS     ACTION",
        "tablegen  IncGen     1.50     -     0      1  ok         gen",
        "compile   lib        1.00  1.00     2      1  held       obj",
        "link      app        3.00     -     0      0  exit 1     app",
        r"custom    -          4.00     -     0      0  unchecked  [red]\x1b[2J\n\xff",
        "4 actions, 1 failed, 1 held, 1 unchecked",
    ]
    assert show("--only", "nothing") == ["0 of 4 actions"]


def test_json_has_the_fixed_keys(show):
    expected = {
        "id": "obj",
        "kind": "compile",
        "target": "lib",
        "argv": ["cc", "-c", "${SOURCE}/a b.c"],
        "cwd": "${BUILD}",
        "exit": 0,
        "host": "here",
        "inputs": [{"path": "${BUILD}/gen/a.h", "sha256": "a1" * 32}, {"path": "/usr/include/stdio.h", "sha256": None}],
        "outputs": [{"path": "${BUILD}/lib/a[1].o", "sha256": "b2" * 32}],
    }
    shown = show("--format", "json")[1]
    assert {key: shown[key] for key in expected} == expected
    assert show("--format", "json", "--details")[1]["missing"] == ["/a", "/b"]


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ("--kind link --kind tablegen", ["gen", "app"]),
        ("--target *Gen", ["gen"]),
        ("--target gen", []),
        ("--only obj --only link", ["obj", "app"]),
        ("--only IncGen", ["gen"]),
        ("--only a.h", ["gen"]),
        ("--only ./gen/a.h", ["gen"]),
        ("--only ${BUILD}/*.o", ["obj"]),
        ("--only lib/a[1].o", ["obj"]),
        ("--failed", ["app"]),
        ("--held", ["obj"]),
        ("--unchecked", [ODD]),
        ("--held --kind link", []),
    ],
)
def test_filters(show, options, ids):
    assert [shown["id"] for shown in show("--format", "json", *options.split())] == ids


def test_what_normalization_added(show):
    assert show("--normalization", "--target", "*") == [
        "gen (tablegen, target IncGen, ok)",
        "  added     nothing",
        "",
        "obj (compile, target lib, held)",
        "  added     -ffile-prefix-map=${SOURCE}=.",
        "  set       TZ=UTC",
        "  unset     LC_ALL",
        "",
        "app (link, target app, exit 1)",
        "  added     -frandom-seed=1",
    ]


def test_details(show):
    assert {
        "  command   cc -c '${SOURCE}/a b.c'",
        "  hold      read ${BUILD}/gen/a.h: released after 1.00 s (running: gen)",
        "  wrote     b2b2b2b2b2b2  ${BUILD}/lib/a[1].o",
        "  read      unknown       /usr/include/stdio.h",
    } <= set(show("--details", "--held"))


def test_an_incomplete_log_says_so_beside_the_json(show):
    assert len(show("--format", "json", truncated=True, gaps=["coordinator lost"])) == len(ACTIONS)
    assert show.errors.splitlines() == [
        "inkdry: warning: the log was cut short, so its last actions may be missing",
        "inkdry: warning: coordinator lost",
    ]
