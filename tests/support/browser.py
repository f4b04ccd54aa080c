"""Debian's Chromium and Firefox, headless and with no network, on a page that `inkdry report` wrote."""

import re
import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

_QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic")
_CHROMIUM_CONTEXT = {"offline": True, "permissions": ["clipboard-read", "clipboard-write"]}
_FIREFOX_SETTINGS = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "dom.ipc.processPrelaunch.enabled": False,
    "dom.events.testing.asyncClipboard": True,
    "ui.systemUsesDarkTheme": 0,
}
_PATIENCE = 90_000  # milliseconds, for a loaded machine
IN_CHROMIUM = pytest.mark.parametrize("browser", ["chromium"], indirect=True)
WIDE, NARROW, NARROWEST = ({"width": width, "height": 800} for width in (1280, 390, 320))


class Browsers(ExitStack):
    """Starts each browser when it is first asked for, and keeps it until this is closed."""

    def __init__(self):
        super().__init__()
        self._playwright, self._running = None, {}

    def get(self, name):
        """`chromium` or `firefox-esr`."""
        if not self._playwright:
            self._playwright = self.enter_context(sync_playwright())
            self.callback(self._forget)
        if not (name in self._running and self._running[name].is_connected()):
            self._running[name] = self._launch(name)
        return self._running[name]

    def _forget(self):
        self._playwright, self._running = None, {}

    def _launch(self, name):
        program = shutil.which(name)
        assert program, f"{name} is not on PATH"
        if name == "chromium":
            return self._playwright.chromium.launch(executable_path=program, args=[*_QUIET, "--disable-gpu"])
        settings = {"executable_path": program, "firefox_user_prefs": _FIREFOX_SETTINGS}
        return self._playwright.firefox.launch(channel="moz-firefox", **settings)


@contextmanager
def chromium():
    with Browsers() as browsers:
        yield browsers.get("chromium")


@contextmanager
def opened(browser, path, fragment="", viewport=WIDE, **settings):
    """The page, once it is ready. It must log no error, raise no dialog, and ask for nothing but itself."""
    address, faults = Path(path).resolve().as_uri(), []
    listeners = {
        "console": lambda message: message.type in ("error", "warning") and faults.append(message.text),
        "pageerror": lambda error: faults.append(error.stack),
        "dialog": lambda dialog: (faults.append(dialog.message), dialog.dismiss()),
        "request": lambda request: request.url.startswith(address) or faults.append(request.url),
    }
    with _blank_page(browser, settings) as page, ExitStack() as stack:
        page.set_default_timeout(_PATIENCE)
        page.set_viewport_size(viewport)
        for event, listener in listeners.items():
            page.on(event, listener)
            stack.callback(page.remove_listener, event, listener)
        page.goto(address + fragment)
        if settings.get("java_script_enabled", True):
            page.locator("#query").wait_for()
        yield page
    assert faults == []


@contextmanager
def _blank_page(browser, settings):
    """A window is slow to open, so tests share one, unless they have settings of their own."""
    always = _CHROMIUM_CONTEXT if browser.browser_type.name == "chromium" else {}
    if settings:
        with browser.new_context(**always, **settings) as context:
            yield context.new_page()
    else:
        page = browser.contexts[0].pages[0] if browser.contexts else browser.new_page(**always)
        page.goto("about:blank")
        yield page


def copied(page, button):
    """What a Copy button puts on the clipboard."""
    page.evaluate("navigator.clipboard.writeText('')")
    button.click()
    return page.evaluate(
        "async () => { for (let text; ; ) if (text = await navigator.clipboard.readText()) return text; }"
    )


def is_inside_viewport(page):
    """Whether neither the page nor the inspector scrolls sideways."""
    boxes = "[document.documentElement, document.getElementById('inspector')]"
    return page.evaluate(f"{boxes}.every(box => box.scrollWidth <= box.clientWidth)")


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
