"""The coordinator's picture of who started whom."""

import os
import signal
import subprocess

from launcher.live.actions import procfs


def test_tree_follows_births_deaths_and_adoptions():
    tree = procfs.ProcessTree()
    tree.refresh()
    with subprocess.Popen(["sh", "-c", "sleep 60 & echo $!; wait"], stdout=subprocess.PIPE) as shell:
        sleeper = int(shell.stdout.readline())
        try:
            tree.refresh()
            assert shell.pid in tree.children(os.getpid())
            assert tree.children(shell.pid) == {sleeper}
            assert procfs.listed_children(shell.pid) in ({sleeper}, None)  # not every kernel has the list

            shell.kill()
            shell.wait()
            tree.refresh()
            assert shell.pid not in tree.children(os.getpid())
            assert not tree.children(shell.pid)
            assert sleeper in tree.children(procfs.process(sleeper).parent)
        finally:
            os.kill(sleeper, signal.SIGKILL)


def test_command_line_longer_than_one_read_is_whole():
    argv = ("sh", "-c", "echo; read _", *["x" * 50_000] * 4)
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        shell.stdout.readline()
        assert procfs.argv_of(shell.pid) == argv
