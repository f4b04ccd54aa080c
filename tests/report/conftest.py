"""The tests of the page run in two browsers, but for the costliest and those of wording alone."""

import pytest

from launcher.cli.main import main
from tests.support.browser import launched, opened
from tests.support.logs import written


@pytest.fixture(scope="module", params=["chromium", "firefox-esr"])
def browser(request):
    with launched(request.param) as running:
        yield running


@pytest.fixture
def page_of(browser, tmp_path):
    """Opens the page of a log that is written by hand."""

    def open_page(log, fragment="", **settings):
        (tmp_path / "log").write_bytes(log if isinstance(log, bytes) else written(log))
        assert main(["report", str(tmp_path / "log"), "-o", str(tmp_path / "page.html")]) == 0
        return opened(browser, tmp_path / "page.html", fragment, **settings)

    return open_page
