"""What Copy gives works where it is pasted."""

import os

import pytest

from launcher.log.records import Command
from launcher.log.roots import Roots
from launcher.report.page.commands import shell_line, shell_word
from tests.support.browser import copied, inspected, opened
from tests.support.project import Project, inkdry, run

TOKEN = "madeup7f3a91c2e5"
MANIFEST = f"""
    rule make
      command = echo made > $out
    rule join
      command = cat gen.h $out.rsp ROOT/text > $out && echo {TOKEN} >> $out
      rspfile = $out.rsp
      rspfile_content = it's listed
    build gen.h: make
    build joined: join
"""


@pytest.fixture(scope="module")
def racy(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("copy") / "two words")
    project.write({"build.ninja": MANIFEST.replace("ROOT", f"'{project.source}'"), "text": "text\n"})
    run("inkdry", "run", "--", "ninja", "-j1", cwd=project.source, env={"API_TOKEN": TOKEN}, check=True)
    inkdry("report", project.source, "-o", project.source.parent / "page.html", check=True)
    return project.source


def test_a_command_and_a_ninja_fix(browser, racy, tmp_path):
    with opened(browser, racy.parent / "page.html", "#action=joined") as page:
        command = copied(page, inspected(page, "joined").locator(".copy"))
        fix = copied(page, page.locator(".finding.error .fix .copy"))
        old = page.text_content(".finding.error del")
        assert "`" not in page.inner_text("#findings")

    expected = (racy / "joined").read_text()
    (racy / "joined").unlink()
    assert TOKEN not in command and "API_TOKEN" in run("sh", "-c", command, cwd=tmp_path).stderr
    run("sh", "-c", command, cwd=tmp_path, env={"API_TOKEN": TOKEN}, check=True)
    assert ((racy / "joined").read_text(), os.listdir(tmp_path)) == (expected, [])

    manifest = (racy / "build.ninja").read_text()
    for text, status in ((manifest, 1), (manifest.replace(old, fix), 0)):
        (tmp_path / "build.ninja").write_text(text)
        assert run("ninja", "joined", cwd=tmp_path).returncode == status


@pytest.mark.parametrize("shell", ["dash", "bash"])
def test_any_word_arrives_as_it_was_and_nothing_runs_in_another_directory(shell, tmp_path):
    words = (
        "",
        "a b",
        "it's",
        "$HOME `id` !",
        "${BUILD}/x",
        "${}{BUILD}",
        "two\nlines\n",
        "\t\x1b[2J\udce9\u202e",
        "é*",
    )
    build = tmp_path / "it's a $build"
    roots = Roots({"BUILD": str(build)})
    command = Command(("printf", "%s|", *words), "${BUILD}", stdout="${BUILD}/out")
    line = " ".join(shell_line(command, lambda word: shell_word(word, roots)))
    assert line.replace("\n", "").isprintable()
    assert (run(shell, "-c", line, cwd=tmp_path).returncode != 0, os.listdir(tmp_path)) == (True, [])
    build.mkdir()
    run(shell, "-c", line, cwd=tmp_path, check=True)
    assert os.fsdecode((build / "out").read_bytes()) == "".join(f"{roots.expand(word)}|" for word in words)
