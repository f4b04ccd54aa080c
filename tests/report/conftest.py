"""The tests of the page run in two browsers, but for the costliest and those of wording alone."""

from pathlib import Path

import pytest

from launcher.cli.main import main
from tests.support.browser import Browsers, opened
from tests.support.logs import written

BROWSERS = Browsers()


@pytest.fixture(params=["chromium", "firefox-esr"])
def browser(request):
    return BROWSERS.get(request.param)


def pytest_runtest_teardown(nextitem):
    """A browser takes seconds to start, so it runs until its worker comes to a test of another folder."""
    if not (nextitem and nextitem.path.is_relative_to(Path(__file__).parent)):
        BROWSERS.close()


@pytest.fixture
def page_of(browser, tmp_path):
    """Opens the page of a log that is written by hand."""

    def open_page(log, fragment="", **settings):
        (tmp_path / "log").write_bytes(log if isinstance(log, bytes) else written(log))
        assert main(["report", str(tmp_path / "log"), "-o", str(tmp_path / "page.html")]) == 0
        return opened(browser, tmp_path / "page.html", fragment, **settings)

    return open_page
