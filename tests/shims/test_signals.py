"""Signals reach a command as they would plainly, and interrupt only the calls that they would interrupt."""

import os
import signal
import sys

import pytest

from tests.support.guarding import processes_in, wait_until
from tests.support.project import INKDRY, LAUNCH, finish, run, start

TIMER = """
import os, signal, sys, threading
signal.signal(signal.SIGALRM, lambda *_: None)

def count():
    found.append(sum(os.path.exists(sys.argv[0]) and bool(os.listdir("/usr")) for _ in range(2000)))

found, thread = [], threading.Thread(target=count)
child = os.fork()
signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
thread.start(), count(), thread.join()
signal.setitimer(signal.ITIMER_REAL, 0)
if child:
    os.wait()
print(found)
"""

BLOCKED = r"""
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>
static void tick(int number) {}
static void tell(int result) { puts(result < 0 && errno == EINTR ? "interrupted" : "not interrupted"); }
int main(void) {
  int ends[2];
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL);
  if (pipe(ends) || mkfifo("fifo", 0600) || flock(open("lock", O_CREAT | O_RDWR, 0600), LOCK_EX)) return 1;
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 20000}, {0, 20000}}, NULL);
  tell(read(ends[0], ends, 1));
  tell(open("fifo", O_RDONLY));
  tell(flock(open("lock", O_RDWR), LOCK_EX));
  return unlink("fifo");
}
"""

# Signals are taken in the order of their numbers, so every SIGINT has been counted when SIGTERM is.
COUNTER = r"""
#include <signal.h>
#include <stdio.h>
int main(void) {
  sigset_t both;
  int count = 0, number;
  sigemptyset(&both), sigaddset(&both, SIGINT), sigaddset(&both, SIGTERM);
  sigprocmask(SIG_BLOCK, &both, NULL);
  do printf("%d\n", count++), fflush(stdout);
  while (!sigwait(&both, &number) && number == SIGINT);
}
"""


def compiled(text, directory, *options):
    (directory / "program.c").write_text(text)
    run("cc", *options, "program.c", "-o", "program", cwd=directory, check=True)
    return directory / "program"


def test_timer_interrupts_no_lookup_in_any_thread_or_child(tmp_path):
    (tmp_path / "timer.py").write_text(TIMER)
    assert run(LAUNCH, sys.executable, "timer.py", cwd=tmp_path, check=True).output == "[2000, 2000]\n" * 2


def test_timer_still_interrupts_calls_that_block(tmp_path):
    program = compiled(BLOCKED, tmp_path)
    for prefix in ([], [LAUNCH]):
        assert run(*prefix, program, cwd=tmp_path, check=True).output == "interrupted\n" * 3


def test_program_with_a_handler_can_still_be_traced(tmp_path):
    """LeakSanitizer attaches to each thread at the exit."""
    text = "#include <signal.h>\n#include <stdlib.h>\nvoid f(int n) {}\nint main(void) {"
    text += "sigaction(SIGALRM, &(struct sigaction){.sa_handler = f}, 0); for (int i = 9; i--;) malloc(7); }"
    result = run(LAUNCH, compiled(text, tmp_path, "-w", "-fsanitize=address"), cwd=tmp_path)
    assert "detected memory leaks" in result.stderr


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_each_signal_arrives_once(tmp_path, send):
    process = start(LAUNCH, compiled(COUNTER, tmp_path), cwd=tmp_path)
    assert process.stdout.readline() == "0\n"
    os.kill(process.pid, signal.SIGSTOP)  # so that a second copy could not merge with the first
    send(process.pid, signal.SIGINT)
    if send is os.killpg:
        assert process.stdout.readline() == "1\n"
    os.kill(process.pid, signal.SIGCONT)
    if send is os.kill:
        assert process.stdout.readline() == "1\n"
    process.terminate()
    assert process.stdout.read() == ""
    finish(process, check=True)


def test_ctrl_c_leaves_no_output_that_make_takes_for_finished(tmp_path):
    (outputs := tmp_path / "o").mkdir()
    targets = " ".join(f"o/{number}" for number in range(32))
    (tmp_path / "Makefile").write_text(f"all: {targets}\no/%:\n\t@echo one > $@ && sleep $(PAUSE) && echo two >> $@\n")
    build = start("env", "--default-signal=INT", INKDRY, "run", "--", "make", "-j32", "PAUSE=300", cwd=tmp_path)
    wait_until(lambda: os.listdir(outputs))
    os.killpg(build.pid, signal.SIGINT)
    assert finish(build).returncode == -signal.SIGINT
    wait_until(lambda: not processes_in(tmp_path))
    assert os.listdir(outputs) == []
