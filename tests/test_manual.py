"""The manual and the help stay in step with the product."""

import re
import shlex

import pytest

from launcher.cli.main import COMMANDS, command
from launcher.cli.man_page import man_page
from launcher.errors import UserError
from tests.support.project import TESTS

PAGES = {path: path.read_text() for path in (TESTS.parent / "README.md", *sorted(TESTS.parent.glob("docs/**/*.md")))}


def accepted(line):
    """Parse each `inkdry` command of a line of shell, and count them."""
    words = shlex.split(line.replace('"$(', "").replace(')"', ""), comments=True)
    starts = [index for index, word in enumerate(words) if word == "inkdry"]
    for start in starts:
        end = next((index for index in range(start, len(words)) if words[index][:1] in "|&;>"), len(words))
        command(words[start + 1]).parse(words[start + 2 : end])
    return len(starts)


def anchors(text):
    headings = re.findall(r"^#+ (.*)", re.sub(r"(?s)```.*?```", "", text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_example_of_the_help_is_accepted(name):
    assert all(map(accepted, command(name).EXAMPLES))


def test_each_example_of_the_manual_is_accepted():
    blocks = re.findall(r"(?s)```(sh|console)\n(.*?)```", "".join(PAGES.values()))
    lines = [line for kind, block in blocks for line in block.splitlines() if kind == "sh" or line.startswith("$ ")]
    assert sum(accepted(line) for line in lines if "inkdry " in line) > len(COMMANDS)


def test_the_man_page_is_that_of_todays_help():
    assert (TESTS.parent / "launcher/cli/inkdry.1").read_text() == man_page(), "see launcher/cli/man_page.py"


def test_a_stale_example_is_noticed():
    with pytest.raises(UserError):
        accepted("make && inkdry chek build")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (page.parent / target).resolve() if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(PAGES[path]), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    assert set(re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", PAGES[readme], re.MULTILINE)) == {
        str(page.relative_to(TESTS.parent / "docs")) for page in others
    }
