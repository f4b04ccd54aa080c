"""The layers: imports run only downward, nothing forms a cycle, and no public class name has two meanings."""

import ast
import graphlib
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

import launcher

PACKAGES = (
    *("cli", "setup", "report", "experiments", "live", "replay", "analysis", "incremental"),
    *("abi", "normalize", "plan", "tools", "log"),
)
ROOT = Path(launcher.__file__).parent
MODULES = {path.relative_to(ROOT.parent): path.read_text() for path in ROOT.rglob("*.py")}


def imported(source, package):
    """The full name of everything that a module imports, inside functions and for type checkers too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [*package[: len(package) + 1 - node.level]] if node.level else []
            yield from (".".join(filter(None, [*base, node.module, alias.name])) for alias in node.names)


def upward(source, package):
    above = PACKAGES[: PACKAGES.index(package[1])] if len(package) > 1 else PACKAGES
    if package[1:2] == ("live",):
        above += ("analysis", "replay")
    return [name for name in imported(source, package) if name.split(".")[:2] in [["launcher", one] for one in above]]


def import_graph(modules):
    sources = {".".join(path.with_suffix("").parts): source for path, source in modules.items()}
    graph = {}
    for name, source in sources.items():
        names = set(imported(source, name.split(".")[:-1]))
        graph[name] = (names | {one.rpartition(".")[0] for one in names}) & sources.keys()
    return graph


def test_imports_run_only_downward():
    assert {path.parts[1] for path in MODULES if len(path.parts) > 2} == set(PACKAGES)
    assert {path: names for path, source in MODULES.items() if (names := upward(source, path.parts[:-1]))} == {}


def test_every_spelling_of_an_upward_import_is_seen():
    source = "import launcher.cli.main, os\nfrom launcher import live, log\ndef late():\n from ..setup import demo"
    assert upward(source, ("launcher", "plan")) == ["launcher.cli.main", "launcher.live", "launcher.setup.demo"]
    assert upward("from launcher.analysis import check", ("launcher", "live")) == ["launcher.analysis.check"]


def test_no_modules_import_each_other():
    assert len(list(graphlib.TopologicalSorter(import_graph(MODULES)).static_order())) == len(MODULES)


def test_a_cycle_through_a_late_import_is_seen():
    modules = {Path("p/a.py"): "from p.b import late", Path("p/b.py"): "def late():\n from p import a"}
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(import_graph(modules)).prepare()


def test_no_parts_of_the_c_include_each_other():
    """A part is a source file with its header."""
    graph = defaultdict(set)
    for path in ROOT.parent.glob("shims/**/*.[ch]"):
        included = {(path.parent / name).resolve() for name in re.findall(r'#include "(.*)\.h"', path.read_text())}
        graph[path.with_suffix("")] |= included - {path.with_suffix("")}
    assert ROOT.parent / "shims/shared" in graphlib.TopologicalSorter(graph).static_order()


def test_no_public_class_name_has_two_meanings():
    homes = defaultdict(list)
    for path, source in MODULES.items():
        for node in ast.parse(source).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(str(path))
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def loaded_by(module):
    script = f"import sys, {module}; print(*sys.modules)"
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()


def test_a_build_with_nothing_to_do_waits_for_no_library():
    modules = loaded_by("launcher.cli.main, launcher.setup.run")
    assert "launcher.report.closing" in modules
    assert not {"msgspec", "orjson", "plumbum", "rich", "zstandard"}.intersection(modules)


def test_the_closing_line_needs_no_writer_and_no_fixes():
    modules = loaded_by("launcher.analysis.races.search, launcher.log.load")
    assert "launcher.log.reader" in modules
    assert not {"plumbum", "launcher.log.writer", "launcher.analysis.fixes"}.intersection(modules)


def test_coordinator_starts_without_anything_slow():
    modules = loaded_by("launcher.live.server")
    assert "launcher.live.guard.decide" in modules
    assert not {"plumbum", "rich", "jinja2", "elftools", "launcher.log.reader"}.intersection(modules)
