"""The tracer's process.

A request comes over the socket that is its standard input, as four descriptors: a file with the marshalled command and
settings, and the command's streams. The answer is one byte, the status as a shell gives it.
"""

import marshal
import os
import signal
import socket
import struct
from contextlib import ExitStack, suppress
from typing import NoReturn

from launcher.replay.confine import seccomp
from launcher.replay.execute.processes import ProcessSpec, Streams, fix_addresses, in_memory
from launcher.replay.vary.ptrace.calls import CALLS, seccomp_filter
from launcher.replay.vary.ptrace.rewriter import Rewriter
from launcher.replay.vary.ptrace.thread import Thread

_UNAVAILABLE = 125  # the status if the command cannot be traced
_EVENT_EXEC, _EVENT_SECCOMP = 4, 7
_WAIT_ALL = 0x40000000


def serve() -> None:
    replayer = socket.socket(fileno=0)
    while descriptors := socket.recv_fds(replayer, 1, 4)[1]:
        with ExitStack() as stack:
            for descriptor in descriptors:
                os.set_inheritable(descriptor, False)
                stack.callback(os.close, descriptor)
            request, *streams = descriptors
            fields, settings = marshal.loads(os.pread(request, os.fstat(request).st_size, 0))
            child = _start(ProcessSpec(*fields), Streams(*streams), seccomp_filter(reads=not settings["random"]))
        replayer.send(bytes([_follow(child, Rewriter(settings))]))


def _start(spec: ProcessSpec, streams: Streams, program: bytes) -> int:
    """Start a command, which goes on only once it is traced."""
    gate, opener = os.pipe()
    if not (child := os.fork()):
        try:
            os.close(opener)
            if os.read(gate, 1):
                _exec_traced(spec, streams, program)
        finally:
            os._exit(_UNAVAILABLE)
    if seccomp.ARCH and Thread(child).seize():
        os.write(opener, b"\n")
    os.close(gate)
    os.close(opener)
    return child


def _exec_traced(spec: ProcessSpec, streams: Streams, program: bytes) -> NoReturn:
    """Execute the command. Bubblewrap installs the filter last, so its own many calls are not trapped."""
    os.setsid()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.umask(spec.umask)
    fix_addresses(spec.fixed_addresses)
    with in_memory(program) as rules:
        if spec.sandbox:
            spec = spec._replace(sandbox=(*spec.sandbox, "--seccomp", str(rules)))
            os.set_inheritable(rules, True)
        else:
            seccomp.install(program)
        _execute(spec)


def _execute(spec: ProcessSpec) -> NoReturn:
    with spec.outermost() as (outer, descriptors):
        for descriptor in descriptors:
            os.set_inheritable(descriptor, True)
        try:
            os.chdir(outer.cwd)
            os.execvpe(outer.argv[0], outer.argv, outer.env)
        except OSError as error:
            os.write(2, os.fsencode(f"{outer.argv[0]}: {error.strerror}\n"))
            os._exit(127)


def _follow(child: int, rewriter: Rewriter) -> int:
    threads: dict[int, Thread] = {}
    while True:
        tid, status = os.waitpid(-1, _WAIT_ALL)
        if os.WIFSTOPPED(status):
            _resume(threads.setdefault(tid, Thread(tid)), status, rewriter)
            continue
        threads.pop(tid, None)
        if tid == child:
            _end_survivors(list(threads.values()))
            return os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status)


def _resume(thread: Thread, status: int, rewriter: Rewriter) -> None:
    """Deal with one stop, and let the thread go on."""
    until_return, delivered, event = False, 0, status >> 16
    try:
        if event == _EVENT_SECCOMP:
            _arch, _stack, number, *arguments = thread.state()
            thread.call, thread.arguments = CALLS[number], tuple(arguments)
            until_return = rewriter.wants(thread)
        elif event == _EVENT_EXEC:
            rewriter.started(thread)
        elif os.WSTOPSIG(status) == signal.SIGTRAP | 0x80:
            rewriter.returned(thread, thread.state()[2])
        elif not event:
            delivered = os.WSTOPSIG(status)
    except (OSError, LookupError, ValueError, struct.error):
        pass  # the thread was killed meanwhile, or passed a bad descriptor or address
    thread.resume(until_return, delivered)


def _end_survivors(threads: list[Thread]) -> None:
    """Kill what the command left running. An id may be reused, so only threads that stop for this tracer count."""
    for thread in threads:
        thread.interrupt()
    with suppress(ChildProcessError):
        while True:
            tid, status = os.waitpid(-1, _WAIT_ALL)
            if os.WIFSTOPPED(status):
                Thread(tid).kill()
