"""A replayed command reaches no socket and changes nothing outside its scratch directory."""

import os
import socket
import subprocess
from contextlib import ExitStack, closing, suppress

import pytest

from launcher.cli.main import main
from launcher.replay.confine import landlock
from launcher.replay.confine.thread import ConfinedThread
from tests.support.project import INKDRY, run
from tests.support.replays import (
    as_json,
    assert_identical,
    both_confinements,
    ninja_project,
    snapshot,
    without_bubblewrap,
)

PYTHON = "/usr/bin/python3 -S"
SEND = """
    import ast, socket, sys
    family, kind, address = ast.literal_eval(open(sys.argv[1]).read())
    own = socket.socketpair(type=kind)[0] if "pair" in sys.argv[1] else socket.socket(family, kind)
    own.sendto(b"hello", address) if kind == socket.SOCK_DGRAM else own.connect(address)
"""
OWN_SOCKET = """
    import socket
    server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    server.bind("own.sock"), server.listen(), client.connect("own.sock"), socket.socketpair()
"""
# Each finds its file in a way that replay cannot see, and so cannot move.
CHANGES = {
    "chmod": "chmod 666 $F",
    "chown": "chown $(id -u) $F",
    "touch": "touch -c -d @5 $F",
    "by-descriptor": "perl -e 'open F, shift; chmod 0666, *F or die' $F",
    "by-link": "ln -s $F link$$ && chmod 666 link$$; rm link$$",
    "relative": "cd $(dirname $F) && chmod 666 precious",
    "truncate": "perl -e 'truncate shift, 2' $F",
    "attribute": f'{PYTHON} -c \'import os, sys; os.setxattr(sys.argv[1], "user.a", b"")\' $F',
    "append": "echo more >> $F",
    "beside": "echo new > $F.new",
}
PIPE_WRITES = {
    "plain": "echo plain > $F",
    "both-ways": "echo both-ways 1<> $F",
    "relative": "cd $(dirname $F) && echo relative >> ../outside/pipe",
    "by-link": "ln -s $F link && echo by-link > link && rm link",
    "by-directory": f"{PYTHON} -c 'import os, sys; at = os.open(os.path.dirname(sys.argv[1]), os.O_PATH);"
    ' os.write(os.open("pipe", os.O_WRONLY, dir_fd=at), b"by-directory ")\' $F',
}


@pytest.fixture(params=["bubblewrap", "moved roots"])
def env(request, tmp_path):
    return {} if request.param == "bubblewrap" else without_bubblewrap(tmp_path)


@pytest.fixture
def servers(tmp_path_factory):
    """Sockets of every kind, by name."""
    directory = tmp_path_factory.mktemp("s")
    places = {
        "tcp": (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        "udp": (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        "unix": (socket.AF_UNIX, socket.SOCK_STREAM, f"{directory}/stream"),
        "datagram": (socket.AF_UNIX, socket.SOCK_DGRAM, f"{directory}/datagram"),
        "pair": (socket.AF_UNIX, socket.SOCK_DGRAM, f"{directory}/pair"),
        "abstract": (socket.AF_UNIX, socket.SOCK_STREAM, f"\0{directory}"),
    }
    with ExitStack() as stack:
        made = {name: stack.enter_context(socket.socket(*place[:2])) for name, place in places.items()}
        for name, server in made.items():
            server.bind(places[name][2])
            server.setblocking(False)
            if server.type == socket.SOCK_STREAM:
                server.listen()
        yield made


def reached(servers):
    """Those that have been since the last call."""
    names = set()
    for name, server in servers.items():
        with suppress(BlockingIOError):
            while True:
                server.accept()[0].close() if server.type == socket.SOCK_STREAM else server.recv(9)
                names.add(name)
    return names


def senders(project, servers):
    files = {f"{name}.to": repr((int(one.family), int(one.type), one.getsockname())) for name, one in servers.items()}
    directory = os.path.dirname(servers["unix"].getsockname())  # a listed directory is mounted in the sandbox
    rules = {f"{name}:": f"ls {directory} > /dev/null; {PYTHON} send.py {name}.to && touch {name}" for name in servers}
    return ninja_project(project, rules, files | {"send.py": SEND})


def test_no_socket_is_reached_unless_the_user_asks(project, servers, env):
    build = senders(project, servers)
    assert reached(servers) == set(servers)
    report = as_json("replay", build, "--vary", env=env, status=1)
    assert (reached(servers), report["divergent"]) == (set(), [])
    assert {doubt["reason"] for entry in report["unchecked"] for doubt in entry["doubts"]} == {"blocked"}
    assert_identical(as_json("replay", build, "--unconfined", env=env), len(servers))
    assert reached(servers) == set(servers)


def test_a_kept_script_and_a_replay_inside_a_guarded_build_are_confined_too(project, servers, tmp_path, env):
    build = senders(project, servers)
    assert reached(servers)
    kept = as_json("replay", build, "--keep", "--only", "unix", env=env | {"TMPDIR": tmp_path})["kept"]
    assert "PermissionError" in run(*kept.values()).stderr
    (outer := tmp_path / "outer").mkdir()
    (outer / "Makefile").write_text(f"all: ; {INKDRY} replay {build}\n")
    assert "Replayed 6 actions" in run(INKDRY, "run", "--", "make", cwd=outer, env=env).stdout
    assert reached(servers) == set()


def test_nothing_outside_is_changed(project, tmp_path, env):
    (outside := tmp_path / "outside").mkdir()
    (precious := outside / "precious").write_text("precious\n")
    (project.write({"file": "text\n"}).source / "precious").write_text("precious\n")
    rules = {f"{name}:": f'[ -z "$F" ] || ({command}); touch {name}' for name, command in CHANGES.items()}
    build = ninja_project(project, rules)
    for victim in (precious, build / "precious"):
        before = snapshot(outside, build / "precious")
        assert_identical(as_json("replay", build, env=env | {"F": victim}), len(CHANGES))
        assert snapshot(outside, build / "precious") == before
    for command in CHANGES.values():
        before = snapshot(outside)
        while snapshot(outside) == before:  # until the kernel's coarse clock has moved on
            run("sh", "-c", command, cwd=tmp_path, env={"F": precious}, check=True)


def test_no_named_pipe_outside_is_written(project, tmp_path, env):
    (outside := tmp_path / "outside").mkdir()  # a listed directory is mounted in the sandbox
    os.mkfifo(pipe := outside / "pipe")
    rules = {f"{name}:": f"ls {outside} > /dev/null; ({write}) && touch {name}" for name, write in PIPE_WRITES.items()}
    with open(os.open(pipe, os.O_RDWR | os.O_NONBLOCK), "rb", buffering=0) as reader:
        build = ninja_project(project, rules, env={"F": pipe})
        assert sorted(reader.read().decode().split()) == sorted(PIPE_WRITES)
        report = as_json("replay", build, env=env | {"F": pipe})
        assert (reader.read(), report["divergent"], len(report["unchecked"])) == (None, [], len(rules))
    assert {doubt["reason"] for entry in report["unchecked"] for doubt in entry["doubts"]} == {"blocked"}


def test_a_command_may_do_all_that_in_its_own_tree(project, tmp_path):
    script = "mkdir {0}.dir; F=$PWD/{0}.dir/precious; echo text > $F; ({1}) && rm -r {0}.dir && touch {0}"
    rules = {f"{name}:": script.format(name, command) for name, command in CHANGES.items()}
    rules["socket:"] = f"{PYTHON} own.py && rm own.sock && touch socket"
    rules["unpacked:"] = "tar c tree | tar xp --one-top-level=copy && stat -c '%a %Y' copy/tree/file > unpacked"
    rules["piped:"] = "mkfifo own.pipe; echo text > own.pipe & cat own.pipe > piped; rm own.pipe"
    rules["substituted:"] = "bash -c 'echo text > >(cat) | cat > /dev/stdout' | cat > substituted"
    rules["signal:"] = "sleep 1000 & kill $! && touch signal"
    build = ninja_project(project, rules, {"own.py": OWN_SOCKET, "tree/file": ""})
    for env in both_confinements(tmp_path):
        assert_identical(as_json("replay", build, env=env), len(rules))


def test_what_was_stopped_is_named_and_is_no_divergence(project, tmp_path):
    (tmp_path / "precious").touch()
    build = ninja_project(project, {"out:": f"chmod 644 {tmp_path}/precious && touch out"})
    result = run(INKDRY, "replay", build, env=without_bubblewrap(tmp_path))
    assert f"unchecked: blocked: it tried to change {tmp_path}/precious" in result.stdout
    assert "--unconfined" in result.stdout


@pytest.mark.parametrize("version", [landlock.MOVES_FILES, landlock.version()])
def test_other_processes_get_no_signal(tmp_path, monkeypatch, version):
    monkeypatch.setattr(landlock, "version", lambda: version)
    with (
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other,
        closing(ConfinedThread(str(tmp_path), False)) as thread,
    ):
        statuses = [
            thread.call(lambda script=script: subprocess.call(["bash", "-c", script], start_new_session=True))
            for script in (f"kill {other.pid}", "sleep 1000 & kill -KILL $!")
        ]
    assert (statuses, other.returncode) == ([1, 0], 0)


def test_what_cannot_be_confined_is_skipped_unless_the_user_asks(project, tmp_path, monkeypatch, capsys):
    build = ninja_project(project, {"out:": '[ -z "$F" ] || touch $F; touch out'})
    monkeypatch.setattr(landlock, "version", lambda: 0)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setenv("PATH", without_bubblewrap(tmp_path)["PATH"])
    monkeypatch.setenv("F", str(tmp_path / "ran"))
    assert (main(["replay", str(build), "--vary"]), (tmp_path / "ran").exists()) == (1, False)
    assert "unchecked: cannot confine: neither bubblewrap nor Landlock" in capsys.readouterr().out
    assert (main(["replay", str(build), "--unconfined"]), (tmp_path / "ran").exists()) == (0, True)
