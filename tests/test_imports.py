"""Imports run only down the list of packages."""

import ast
import subprocess
import sys
from pathlib import Path

import launcher

PACKAGES = (
    *("cli", "setup", "report", "prove", "confirm", "live", "replay", "analysis", "incremental"),
    *("abi", "normalize", "races", "plan", "tools", "log"),
)
ROOT = Path(launcher.__file__).parent


def imported(source, package):
    """The full name of everything that a module imports, inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [*package[: len(package) + 1 - node.level]] if node.level else []
            yield from (".".join(filter(None, [*base, node.module, alias.name])) for alias in node.names)


def upward(source, package):
    above = PACKAGES[: PACKAGES.index(package[1])] if len(package) > 1 else PACKAGES
    return [name for name in imported(source, package) if name.split(".")[:2] in [["launcher", one] for one in above]]


def test_imports_run_only_downward():
    modules = {path.relative_to(ROOT.parent): path.read_text() for path in ROOT.rglob("*.py")}
    assert {path.parts[1] for path in modules if len(path.parts) > 2} <= set(PACKAGES)
    assert {path: names for path, source in modules.items() if (names := upward(source, path.parts[:-1]))} == {}


def test_every_spelling_of_an_upward_import_is_seen():
    source = "import launcher.cli.main, os\nfrom launcher import live, log\ndef late():\n from ..setup import demo"
    assert upward(source, ("launcher", "plan")) == ["launcher.cli.main", "launcher.live", "launcher.setup.demo"]


def test_coordinator_starts_without_anything_slow():
    script = "import sys, launcher.live.server; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "launcher.live.guard.decide" in modules
    assert not {"plumbum", "rich", "jinja2", "elftools", "launcher.log.reader"}.intersection(modules)
