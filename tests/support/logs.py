"""Small logs, made by hand."""

import io

from launcher.log.reader import read_log
from launcher.log.records import Action, Command, Header, Log
from launcher.log.writer import write_log

HEADER = Header(roots={"SOURCE": "/project/src", "BUILD": "/project/build"})


def action(name, **fields):
    return Action(**{"id": name, "kind": "custom", "commands": (Command(("make-it", name), "${BUILD}"),)} | fields)


def log_of(*actions, plans=(), header=HEADER, **fields):
    return Log(header=header, actions=list(actions), plans={plan.id: plan for plan in plans}, **fields)


def written(log):
    file = io.BytesIO()
    write_log(log, file)
    return file.getvalue()


def read(content):
    return read_log(io.BytesIO(content))
