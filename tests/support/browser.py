"""Debian's Chromium, headless and with no network, on a page that `inkdry report` wrote."""

import re
import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

_QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic")
_PATIENCE = 90_000  # milliseconds, for a loaded machine
WIDE, NARROW = {"width": 1280, "height": 900}, {"width": 390, "height": 800}


@contextmanager
def chromium():
    program = shutil.which("chromium")
    assert program, "chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*_QUIET, "--disable-gpu"])


@contextmanager
def opened(browser, path, fragment="", **settings):
    """The page, once it is ready. It must log no error, raise no dialog, and ask for nothing but itself."""
    address, faults = Path(path).resolve().as_uri(), []
    with browser.new_context(**{"viewport": WIDE, "offline": True} | settings) as context:
        page = context.new_page()
        page.set_default_timeout(_PATIENCE)
        page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
        page.goto(address + fragment)
        if settings.get("java_script_enabled", True):
            page.locator("#query").wait_for()
        yield page
    assert faults == []


def search(page, text):
    """Type a query, and open its first result."""
    page.keyboard.press("/")
    page.fill("#query", text)
    page.press("#query", "Enter")


def inspected(page, title):
    """The inspector, once its title ends so."""
    page.locator("#inspector h2", has_text=re.compile(f"{re.escape(title)}$")).wait_for()
    return page.locator("#inspector")


def names(within):
    """The names in a list of files or actions."""
    return within.locator(".list a > span:first-child").all_text_contents()
