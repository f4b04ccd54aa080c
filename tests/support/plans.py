"""Plans of real build directories, opened as the coordinator opens them."""

import io
import shutil
import time

from launcher.log.reader import read_log
from launcher.log.records import Header
from launcher.log.writer import LogWriter
from launcher.plan.api import Invocation, Job
from launcher.plan.load import cmake_build_directory, open_plan, roots_of
from launcher.plan.tool_args import of_make
from tests.support.project import NINJA, environment

TICK = 0.03  # longer than a step of the clock that stamps files


def tool_of(generator):
    return "ninja" if generator == NINJA else "make"


def request_names(build):
    """Ask for CMake's File API, as `inkdry cmake` does."""
    query = build / ".cmake/api/v1/query/codemodel-v2"
    query.parent.mkdir(parents=True)
    query.touch()


def invocation(directory, tool, *arguments, env=None):
    """A run of a build tool that begins now, after every file that exists and before any that is to come."""
    time.sleep(TICK)
    started = time.time()
    time.sleep(TICK)
    kind = "ninja" if str(tool).endswith("ninja") else "make"
    argv = (str(tool), *arguments)
    return Invocation(kind, shutil.which(tool), argv, str(directory), environment(**env or {}), started)


def opened(directory, tool, *arguments, cache=None, env=None, like=None):
    """With `like`, the plan is opened anew for the run of the build tool that another plan is for."""
    run = like.invocation if like else invocation(directory, tool, *arguments, env=env)
    top = run.tool == "make" and cmake_build_directory(run.cwd, of_make(run.argv, {}))
    return open_plan(run, roots_of(top or run.cwd), str(cache or directory / ".inkdry/plans"))


def logged(plan):
    """The plan as a reader of the log gets it."""
    file = io.BytesIO()
    writer = LogWriter(file, Header(roots={}))
    writer.plan(plan.frame())
    writer.use(plan.use(None))
    writer.flush()
    return read_log(io.BytesIO(file.getvalue())).plans[plan.id]


def rules_of(plan):
    """Every rule that has commands, by its id."""
    return {rule.id: plan.rule_at(index) for index, rule in enumerate(logged(plan).rules) if not rule.phony}


def due(plan, *finished):
    known = rules_of(plan)
    done = {known[name].index for name in finished}
    return {name for name, rule in known.items() if plan.due(rule, done)}


def ordered(plan, first, then):
    known = rules_of(plan)
    return plan.ordered(known[first].index, known[then].index)


def shell_job(text, *tool_argv, **known):
    return Job(("/bin/sh", "-c", text), tool_argv, **known)
