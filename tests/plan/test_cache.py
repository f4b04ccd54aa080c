"""The cached plan is used only while it is true, and its loss costs only time."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from launcher.plan import cache
from launcher.plan import load as opening
from launcher.plan.load import configured_rules, roots_of
from launcher.plan.reachability import Reachability, group
from tests.support.plans import opened, rules_of
from tests.support.project import MAKE, run

FILES = {
    "build.ninja": "rule run\n  command = touch $out\ninclude more.ninja\n",
    "more.ninja": "build caf\udce9: run\n",
}


@pytest.fixture
def reads(monkeypatch):
    """One item for each time that the manifest is really read."""
    seen = []
    read = opening.read_ninja
    monkeypatch.setattr(opening, "read_ninja", lambda *arguments: seen.append(arguments) or read(*arguments))
    return seen


def outputs(directory, **options):
    return [path for rule in rules_of(opened(directory, "ninja", **options)).values() for path in rule.outputs]


def test_the_cache_lasts_until_any_of_its_files_changes(project, reads):
    directory = project.write(FILES).source
    assert outputs(directory) == outputs(directory) == [f"{directory}/caf\udce9"]
    assert len(reads) == 1
    project.write({"more.ninja": "build other: run\n"})
    assert outputs(directory) == [f"{directory}/other"]


@pytest.mark.parametrize(("generator", "reader"), [("Ninja", "ninja"), (MAKE, "make")])
def test_a_prepared_plan_outlasts_a_configure_that_changes_nothing(project, monkeypatch, generator, reader):
    lists = "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nadd_custom_command(OUTPUT a COMMAND touch a)\n"
    lists += "add_custom_target(t ALL DEPENDS a)\n"
    project.write({"CMakeLists.txt": lists}).configure(generator=generator)
    project.configure(generator=generator, way="plain")  # a first run lists other files as its inputs
    configured_rules(str(project.binary), start_cache=True)
    packs, pack = [], cache.pack
    monkeypatch.setattr(cache, "pack", lambda *arguments: packs.append(1) or pack(*arguments))
    project.configure(generator=generator, way="plain")
    assert (rules_of(opened(project.binary, reader))["a"].defined_at, packs) == ("CMakeLists.txt:3", [])
    project.write({"CMakeLists.txt": f"# A line that moves the others\n{lists}"})
    project.configure(generator=generator, way="plain")
    assert (rules_of(opened(project.binary, reader))["a"].defined_at, packs) == ("CMakeLists.txt:4", [1])


def test_a_damaged_cache_is_replaced(project, reads):
    directory = project.write(FILES).source
    expected = outputs(directory)
    [saved] = (directory / ".inkdry/plans").glob("*.plan")
    good = saved.read_bytes()
    damaged = [b"", good[:3], good[:-1], good[:200] + bytes([good[200] ^ 1]) + good[201:], bytes(4)]
    for content in damaged:
        saved.write_bytes(content)
        assert outputs(directory) == expected
        assert saved.read_bytes() == good
    assert len(reads) == 1 + len(damaged)


def test_a_moved_or_copied_directory_gets_its_own_paths(project, tmp_path):
    outputs(project.write(FILES).source)
    shutil.copytree(project.source, tmp_path / "copy")
    project.source.rename(tmp_path / "moved")
    for name in ("copy", "moved"):
        assert outputs(tmp_path / name) == [f"{tmp_path}/{name}/caf\udce9"]


def test_a_cache_that_cannot_be_written_does_no_harm(project):
    directory = project.write(FILES).source
    assert outputs(directory, cache=directory / "build.ninja/plans") == [f"{directory}/caf\udce9"]


def test_builds_that_open_one_plan_at_once_leave_one_good_cache(project, reads):
    directory = project.write(FILES).source
    with ThreadPoolExecutor(8) as pool:
        plans = list(pool.map(lambda _: opened(directory, "ninja"), range(8)))
    assert [len(plan.producers(f"{directory}/caf\udce9")) for plan in plans] == [1] * 8
    reads.clear()
    outputs(directory)
    assert (len(reads), len(list((directory / ".inkdry/plans").iterdir()))) == (0, 1)


@pytest.mark.parametrize(("generator", "tool"), [("Ninja", "ninja"), (MAKE, "make")])
def test_regeneration_makes_the_plan_stale_and_keeps_its_id(project, generator, tool):
    lists = "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nadd_custom_target(t ALL COMMAND {})\n"
    project.write({"CMakeLists.txt": lists.format("true")}).configure(generator=generator, way="plain")
    plan = opened(project.binary, tool)
    project.build(check=True)
    assert not plan.stale()
    project.write({"CMakeLists.txt": lists.format("echo changed")}).build(check=True)
    assert plan.stale()
    again = opened(project.binary, tool)
    assert again.id == plan.id
    assert rules_of(again)["CMakeFiles/t"].commands[-1].endswith("echo changed")


def test_roots_have_the_spellings_that_cmake_was_given(project, tmp_path):
    project.write({"CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\n"})
    (link := tmp_path / "link").symlink_to(tmp_path)
    run("cmake", "-G", "Ninja", "-S", link / "src", "-B", link / "build", check=True)
    roots = roots_of(str(project.binary))
    assert roots.directories == {"SOURCE": str(project.source), "BUILD": str(project.binary)}
    assert roots.aliases == {f"{link}/src": "SOURCE", f"{link}/build": "BUILD"}


def test_roots_of_autotools_and_of_a_build_in_its_source_tree(project):
    project.write({"out/config.status": f"ac_pwd='{project.source}/out'\nsrcdir='..'\n"})
    assert roots_of(f"{project.source}/out").directories == {
        "SOURCE": str(project.source),
        "BUILD": f"{project.source}/out",
    }
    assert set(roots_of(str(project.source)).directories.values()) == {str(project.source)}


@settings(database=None)
@given(st.lists(st.sets(st.integers(0, 11), max_size=3), min_size=12, max_size=12), st.permutations(range(12)))
def test_order_is_reachability(wishes, names):
    after = {names[rule]: tuple(names[it] for it in wish if it < rule) for rule, wish in enumerate(wishes)}

    def ancestors(rule):
        return {found for parent in after[rule] for found in (parent, *ancestors(parent))}

    order = Reachability(group([after[rule] for rule in range(12)]))
    for then in range(12):
        assert {first for first in range(12) if order.before(first, then)} == ancestors(then)


def test_a_chain_of_any_length_needs_no_recursion():
    order = Reachability(group([(), *((rule,) for rule in range(20_000))]))
    assert order.before(0, 20_000)
    assert not order.before(20_000, 0)
