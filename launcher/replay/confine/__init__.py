"""Keeps a replayed command from reaching a socket, and from changing anything outside the scratch directory.

                              With bubblewrap             Without it
    Writing files             read-only mounts            Landlock
    Writing named pipes       seccomp, with a supervisor  Landlock
    Modes, owners and times   read-only mounts            seccomp, with a supervisor that looks at the path
    The network               a namespace of its own      seccomp
    Unix sockets              seccomp, with a supervisor that lets a command connect only to its own

This stops a build's ordinary side effects. It is no defence against a program that sets out to escape.
"""
