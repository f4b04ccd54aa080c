"""How long `inkdry report` takes to write the page of a large build, how large that is, and how soon it responds.

python -m tests.benchmarks.report [ACTIONS [DIRECTORY [shaped,scattered]]]

It shares the logs in DIRECTORY with tests.benchmarks.check, and leaves the pages there.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tests.benchmarks.check import write
from tests.support.browser import chromium, opened
from tests.support.project import INKDRY


@contextmanager
def timed(name):
    start = time.monotonic()
    yield
    print(f"  {name:42}{time.monotonic() - start:6.2f} s", flush=True)


def write_page(log, path):
    with timed("writing it"), subprocess.Popen([INKDRY, "report", log, "-o", path], stdout=subprocess.DEVNULL) as run:
        _, status, usage = os.wait4(run.pid, 0)
    assert status == 0
    print(f"  {'CPU, in two processes':42}{usage.ru_utime + usage.ru_stime:6.2f} s")
    print(f"  {'memory, of the larger':42}{usage.ru_maxrss / 1024:6.0f} MB")
    print(f"  {'size':42}{path.stat().st_size / 1e6:6.1f} MB", flush=True)


def drive(browser, path):
    with opened(browser, path) as page:
        ready = page.evaluate("new Promise(done => requestAnimationFrame(() => done(performance.now())))")
        print(f"  {'from opening to a drawn timeline':42}{ready / 1000:6.2f} s")
        with timed("the first search"):
            page.fill("#query", "include .h")
            page.locator("#file-results a").first.wait_for()
        with timed("the first file's readers"):
            page.press("#query", "Enter")
            page.locator("#readers a").first.wait_for()
        with timed("the first action's inputs"):
            page.locator("#readers a").first.click()
            page.locator("#inspector h3", has_text="System inputs").wait_for()
        with timed("zooming out, with every action in view"):
            page.press("#chart", "0")
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")


def main(size="50000", directory=None, shapes="shaped,scattered"):
    titles = {"shaped": "LLVM-shaped", "scattered": "Sets that share nothing"}
    with tempfile.TemporaryDirectory() as scratch:
        for shape in shapes.split(","):
            log = Path(directory or scratch, f"{size}-{shape}.jsonl.zst")
            if not log.exists():
                with ProcessPoolExecutor(1) as pool:  # a child starts with its parent's peak of memory
                    pool.submit(write, log, int(size), shape).result()
            print(f"{titles[shape]}: the page of {int(size):,} actions with about 500 inputs each")
            write_page(log, page := log.with_name(f"{size}-{shape}.html"))
            with chromium() as browser:
                drive(browser, page)


if __name__ == "__main__":
    main(*sys.argv[1:])
