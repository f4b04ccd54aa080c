"""Runs commands with the clock, file times, randomness and directory order that an experiment asks for.

A preload library would miss static programs, and Go. So this is a ptrace supervisor: a seccomp filter stops only the
calls that matter, each runs as usual, and its result is then rewritten. The vDSO is hidden from every new program, or
the clock would be read with no system call.

Each thread of the replayer has a tracer process of its own, so that no interpreter lock is shared. It serves one
command after another, because Python takes longer to start than most generators take to run.
"""
