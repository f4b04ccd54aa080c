"""Compiles share a standing sandbox, and still none of them sees anything of the one before."""

import json

from msgspec.structs import replace

from tests.support.project import INKDRY, run
from tests.support.replays import (
    as_json,
    assert_identical,
    assert_interruption_leaves_nothing,
    log_of,
    reasons,
    saved,
    scripted,
    version,
)

# What one action leaves behind, and a test that holds only while that is there.
LEFT_BEHIND = {
    "file": ("touch left", "[ -e left ]"),
    "directory": ("mkdir -p deep/er", "[ -e deep ]"),
    "locked directory": ("mkdir -p locked/in && chmod 0 locked", "[ -e locked ]"),
    "temporary file": ("touch /tmp/left", "[ -e /tmp/left ]"),
    "file at the top": ("touch /left", "[ -e /left ]"),
    "shared memory": ("touch /dev/shm/left", "[ -e /dev/shm/left ]"),
    "process": ("sleep 100 & until grep -qs ^sleep /proc/$!/comm; do :; done", "grep -qs ^sleep /proc/[0-9]*/comm"),
    "symlink for a root": ("rmdir ../source && ln -s /usr ../source", "[ -L ../source ]"),
    "symlink for /tmp": ("mv /tmp /other && ln -s other /tmp", "[ -L /tmp ]"),
}


def compile_printing(name, script, printed, seconds=0.0, **command):
    """The action that took longest is replayed first."""
    action = scripted(name, f"({script}) > {name}", kind="compile", end=seconds)
    return replace(
        action, commands=(replace(action.command, **command),), outputs=(version(f"${{BUILD}}/{name}", printed),)
    )


def replayed(tmp_path, *actions):
    return as_json("replay", saved(log_of(*actions), tmp_path / "log"), "-j1")


def test_compiles_share_a_sandbox_and_custom_commands_do_not(tmp_path):
    actions = [compile_printing(name, "echo $$", "") for name in ("one", "two", "three")]
    process_ids = {}
    for kind in ("compile", "custom"):
        report = replayed(tmp_path, *(replace(action, kind=kind) for action in actions))
        process_ids[kind] = {
            entry["contrasts"]["${BUILD}/" + entry["action"]]["second"][-1] for entry in report["divergent"]
        }
    assert (len(process_ids["compile"]), len(process_ids["custom"])) == (3, 1)


def test_nothing_is_left_for_the_next_action(tmp_path):
    actions = []
    for number, (leave, look) in enumerate(LEFT_BEHIND.values()):
        seen = f"if {look}; then echo there; else echo gone; fi"
        actions.append(compile_printing(f"leaves-{number}", f"{leave}; {seen}", "there\n", 100 - 2 * number))
        actions.append(compile_printing(f"finds-{number}", seen, "gone\n", 99 - 2 * number))
    assert_identical(replayed(tmp_path, *actions), len(actions))


def test_each_action_has_its_own_variables_directory_umask_and_words(tmp_path):
    path = {"PATH": "/usr/bin:/bin"}
    odd = 'it\'s $HOME `id` "é\udc81\udcff"\n\\'
    script = 'echo "$TZ" "$PWD" "$OLDPWD" $(umask); printf %s "$0"'
    actions = [
        compile_printing("first", script, "one /project/build  0022\n/bin/sh", 3, env=path | {"TZ": "one"}),
        compile_printing("second", script, " /project/build  0077\n/bin/sh", 2, umask=0o077),
        compile_printing("third", script, f" /project/build  0022\n{odd}".encode(errors="surrogateescape"), 1),
    ]
    third = actions[2].command
    actions[2] = replace(actions[2], commands=(replace(third, argv=(*third.argv, odd)),))
    assert_identical(replayed(tmp_path, *actions), 3)


def test_a_compile_has_no_network_and_cannot_write_to_the_machine(tmp_path):
    (precious := tmp_path / "precious").write_text("precious\n")
    script = f"tail -n+3 /proc/net/dev | cut -d: -f1 | grep -w -e lo -e 'e[nt].*' | tr -d ' '; cat {precious}"
    script += f"; echo lost 2>/dev/null > {precious} || echo refused"
    action = replace(compile_printing("out", script, "lo\nprecious\nrefused\n"), probed=(str(precious),))
    assert_identical(replayed(tmp_path, action), 1)
    assert precious.read_text() == "precious\n"


def test_a_compiler_that_cannot_be_started_is_not_divergent(tmp_path):
    absent = compile_printing("absent", "", "", 2, argv=("/usr/bin/no-such-compiler",))
    report = replayed(tmp_path, absent, compile_printing("next", "echo fine", "fine\n", 1))
    assert (reasons(report), report["divergent"], report["identical"]) == ({("cannot run", None)}, [], 1)


def test_many_jobs_do_not_run_out_of_descriptors(tmp_path):
    log = saved(log_of(*(compile_printing(f"o{number}", "sleep 0.3", "") for number in range(16))), tmp_path / "log")
    result = run("prlimit", "--nofile=32:", INKDRY, "replay", log, "-j16", "--format", "json", check=True)
    assert_identical(json.loads(result.stdout), 16)


def test_an_interrupted_compile_leaves_nothing_behind(tmp_path):
    log = saved(log_of(compile_printing("out", "touch begun; sleep 1000", "")), tmp_path / "log")
    assert_interruption_leaves_nothing(log, tmp_path / "scratch", {})
