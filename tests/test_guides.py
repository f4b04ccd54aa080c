"""Runs the commands that the README and the guides show, each page in a small project, and compares their output.

A command must exit 0, unless its comment says `exits N`. In a console block, the lines below a command must appear in
its output in that order. `...` stands for any text, and a number with a decimal point for any such number.
"""

import re
import shlex
import shutil

import pytest

from tests.support.engines import as_daemon_user, distcc_farm
from tests.support.project import TESTS, run

ROOT = TESTS.parent
DEMO = ROOT / "launcher/setup/demo_project"
PROJECTS = {
    "README.md": DEMO,
    "docs/guides/builds-that-differ.md": TESTS / "corpus/vary-hash-seed",
    "docs/guides/ci.md": DEMO,
    "docs/guides/flaky-build.md": DEMO,
    "docs/guides/llvm.md": TESTS / "examples/llvm",
    "docs/guides/slow-build.md": TESTS / "examples/slow",
    "docs/guides/stale-build.md": TESTS / "examples/stale",
}
DISTRIBUTED = "docs/guides/distributed.md"
TESTED_ELSEWHERE = ("./install.sh --demo", "tests/run")  # by tests/setup/test_install.py, and by this very run


def steps(page):
    """Each command of a page, with the lines that are shown as its output."""
    found = []
    for kind, block in re.findall(r"(?s)```(sh|console)\n(.*?)```", page):
        for line in block.splitlines():
            if kind == "sh" or line.startswith("$ "):
                found.append((line.removeprefix("$ "), []))
            else:
                found[-1][1].append(line)
    return [step for step in found if not step[0].startswith(TESTED_ELSEWHERE)]


def follow(page, directory, env=None):
    assert steps(page)
    for command, shown in steps(page):
        result = run("sh", "-c", f"exec 2>&1; {command}", cwd=directory, env=env)
        status = re.search(r"# exits (\d+)", command)
        assert result.returncode == (int(status[1]) if status else 0), f"{command}\n{result.output}"
        printed = iter(" ".join(line.split()) for line in result.output.splitlines())
        for line in (" ".join(line.split()) for line in shown if line.strip() != "..."):
            pattern = re.sub(r"\d+\\\.\d+", lambda _: r"\d+\.\d+", ".*".join(map(re.escape, line.split("..."))))
            assert any(re.fullmatch(pattern, one) for one in printed), f"{command}: no `{line}` in\n{result.output}"


def test_every_guide_is_followed():
    guides = {str(path.relative_to(ROOT)) for path in ROOT.glob("docs/guides/*.md")}
    assert guides | {"README.md"} == {*PROJECTS, DISTRIBUTED}


@pytest.mark.parametrize("page", PROJECTS)
def test_the_commands_do_what_the_page_shows(page, tmp_path):
    follow((ROOT / page).read_text(), shutil.copytree(PROJECTS[page], tmp_path / "project"))


def test_the_commands_for_distributed_builds(tmp_path):
    """The page's `inkdry node` only writes files. The jobs go to a worker on loopback, set up by the same command."""
    project = shutil.copytree(TESTS / "examples/stale", tmp_path / "project")
    with distcc_farm() as farm:
        worker = farm.add("rack1", "cc")
        (project / "rack1").symlink_to(worker.directory)
        node = shlex.join([*as_daemon_user(), "inkdry", "node", f"{farm.place}/"])
        follow((ROOT / DISTRIBUTED).read_text().replace("inkdry node /var/lib/", node), project, farm.client())
        assert "app.c" in worker.compiled()


@pytest.mark.parametrize("block", ["sh\nfalse", "sh\ntrue # exits 1", "console\n$ echo a; echo b\nb\na"])
def test_a_page_that_is_wrong_is_noticed(block, tmp_path):
    with pytest.raises(AssertionError):
        follow(f"```{block}\n```", tmp_path)
