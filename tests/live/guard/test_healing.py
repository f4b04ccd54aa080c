"""Builds that lack an edge, and in which held readers take every job slot."""

import pytest

from launcher.live.guard.jobserver import MAX_LENT
from launcher.log.load import load
from tests.support.findings import faults
from tests.support.guarding import holds
from tests.support.project import run
from tests.support.racing_rules import MAKES, NINJAS, Rules, tool_id

every_version = pytest.mark.parametrize("tool", [*NINJAS, *MAKES], ids=tool_id)
both_tools = pytest.mark.parametrize("tool", ["ninja", "make"])


def counted(name, command):
    """A command that also prints a line, and notes each of its runs outside the tree."""
    return f"echo {name} >> ../runs; printf 'made %s\\n' {name}; {command}"


@every_version
def test_the_producer_and_its_prerequisites_run_once_in_the_readers_slot(tmp_path, tool):
    rules = {
        "first:": "echo > first",
        "reader: first": "cat gen > reader",
        "gen: tool first | setup": counted("gen", "cat tool setup > gen"),
        "tool: source": counted("tool", "cat source > tool"),
        "setup:": counted("setup", "echo set > setup"),
    }
    # Ninja 1.13 starts with the longest chain.
    rules |= {f"later{n}: {f'later{n - 1}' if n else 'reader'}": f"echo > later{n}" for n in range(3)}
    tree = Rules(tmp_path, tool, rules, sources={"source": "one\n"})
    assert tree.plain("-j1").returncode != 0
    (tmp_path / "runs").write_text("")

    output = tree.build("-j1").output
    assert tree["reader"] == "one set"
    assert sorted((tmp_path / "runs").read_text().split()) == ["gen", "setup", "tool"]
    assert [output.count(f"made {name}\n") for name in ("gen", "setup", "tool")] == [1, 1, 1]
    assert tree.is_up_to_date()
    assert [(one.kind, one.paths) for one in faults(tree.directory)] == [("missing-dependency", ("${SOURCE}/gen",))]


@both_tools
def test_a_stale_file_is_remade_before_it_is_read(tmp_path, tool):
    rules = {"reader: source": "cat gen > reader", "gen: source": "cat source > gen"}
    tree = Rules(tmp_path, tool, rules, sources={"gen": "old\n", "source": "new\n"})
    assert tree.plain("-j1").files["reader"] == "old"
    tree.build("-j1")
    assert tree["reader"] == "new"


@both_tools
def test_a_chain_of_missing_edges(tmp_path, tool):
    rules = {f"f{n}:": f"cat f{n + 1} > f{n}" for n in range(20)} | {"f20:": "echo end > f20"}
    tree = Rules(tmp_path, tool, rules)
    tree.build("-j1")
    assert tree["f0"] == "end"


@both_tools
def test_no_more_commands_work_at_once_than_j_allows(tmp_path, tool):
    def work(name):
        return f"echo + >> ../work; sleep 0.05; echo - >> ../work; echo > {name}"

    rules = {f"reader{n}:": f"cat gen{n} gen{n + 1} && {work(f'reader{n}')}" for n in range(8)}
    tree = Rules(tmp_path, tool, rules | {f"gen{n}:": work(f"gen{n}") for n in range(9)})
    assert "jobserver" not in tree.build("-j2").output
    marks = (tmp_path / "work").read_text().split()
    assert len(marks) == 2 * 17
    assert max(marks[:end].count("+") - marks[:end].count("-") for end in range(len(marks))) <= 2


@pytest.mark.parametrize("make", MAKES, ids=tool_id)
def test_j_is_kept_when_more_jobs_are_held_for_different_files_than_can_lend(tmp_path, make):
    def work(name):
        return f"echo + >> ../work; sleep 0.01; echo - >> ../work; echo 1 > {name}"

    def chain(name, source):
        return {f"{name}{n}:": f"read x < {source}{n} && {work(f'{name}{n}')}" for n in numbers}

    numbers = range(MAX_LENT + 8)
    rules = chain("middle", "gen") | chain("last", "middle") | {f"gen{n}:": work(f"gen{n}") for n in numbers[::-1]}
    assert "jobserver" not in Rules(tmp_path, make, rules).build("-j2").output
    marks = (tmp_path / "work").read_text().split()
    assert len(marks) == 2 * len(rules)
    assert max(marks[:end].count("+") - marks[:end].count("-") for end in range(len(marks))) <= 2


def test_a_pool_that_the_reader_fills_is_lent_and_not_exceeded(tmp_path):
    tree = Rules(tmp_path, "ninja", {})
    work = "mkdir ../busy && sleep 0.05 && rmdir ../busy && echo > $out"
    text = f"pool one\n  depth = 1\nrule r\n  command = cat /dev/null $need && {work}\n  pool = one\n"
    text += "".join(f"build reader{n}: r\n  need = gen{n}\n" for n in range(3))
    tree.write("build.ninja", text + "".join(f"build gen{n}: r\n" for n in range(3)))
    assert tree.plain("-j8").returncode != 0
    tree.build("-j8")
    assert tree.is_up_to_date()


def test_a_rule_that_restat_has_cleaned_is_not_run(tmp_path):
    tree = Rules(tmp_path, "ninja", {}, sources={"source": "1\n"})
    tree.write(
        "build.ninja",
        "rule r\n  command = $c\n"
        "build reader: r source\n  c = cat gen > reader\n"
        "build copy: r source\n  c = cmp -s source copy || cp source copy\n  restat = 1\n"
        "build gen: r copy\n  c = echo run >> ../runs; cp copy gen\n",
    )
    for _ in ("clean", "with the same bytes saved again"):
        tree.build("-j1")
        assert (tree["reader"], tree["../runs"]) == ("1", "run")
        assert tree.is_up_to_date()
        tree.write("source", "1\n")


@both_tools
def test_the_producers_failure_is_shown_and_the_next_build_recovers(tmp_path, tool):
    rules = {"reader:": "cat gen > reader", "gen:": "echo half > gen; cat source >> gen"}
    tree = Rules(tmp_path, tool, rules)
    result = tree.build("-j1", check=False)
    assert result.returncode != 0
    assert result.output.count("cat: source: No such file") == 1
    assert "inkdry: refused: reader reads gen" in result.output
    assert tree["reader"] is None
    tree.write("source", "whole\n")
    tree.build("-j1")
    assert tree["reader"] == "half whole"


@pytest.mark.parametrize(("tool", "jobs"), [("ninja", "-j4"), ("make", "-j1"), ("make", "-j4")])
def test_a_missing_file_is_made_although_its_rule_is_outside_the_goals(tmp_path, tool, jobs):
    rules = {"reader:": "cat gen > reader", "gen: tool": "cat tool > gen", "tool:": "echo 1 > tool", "other:": "false"}
    tree = Rules(tmp_path, tool, rules)
    assert tree.plain(jobs, "reader").returncode != 0
    tree.build(jobs, "reader")
    assert tree["reader"] == "1"
    assert run(tool, "-q" if tool == "make" else "-n", "gen", cwd=tree.directory).stdout in (
        "",
        "ninja: no work to do.\n",
    )


@both_tools
def test_a_true_cycle_is_refused_and_does_not_hang(tmp_path, tool):
    rules = {"a:": "cat c > a", "b:": "cat a > b", "c: b": "cat b > c"}
    tree = Rules(tmp_path, tool, rules, sources={"c": "old\n"})
    result = tree.build("-j1", check=False)
    assert result.returncode != 0
    assert "inkdry: refused" in result.output
    assert "old" not in (tree["a"], tree["b"])


@both_tools
def test_a_listing_gives_way_to_a_generator_that_needs_the_lister(tmp_path, tool):
    rules = {"index:": "ls pages > index", "pages/all:": "cp index pages/all"}
    tree = Rules(tmp_path, tool, rules, sources={"pages/a": ""})
    tree.build("-j2" if tool == "make" else "-j1")
    assert (tree["index"], tree["pages/all"]) == ("a", "a")
    assert tree.is_up_to_date()


def test_a_console_rule_is_not_run_early(tmp_path):
    tree = Rules(tmp_path, "ninja", {"reader:": "cat gen > reader", "gen:": "echo > gen\n  pool = console"})
    result = tree.build("-j1", check=False)
    assert "add `| gen` to the inputs of `build reader`" in result.output
    assert result.returncode in (1, 75)  # from 1.13, Ninja exits as its job did
    assert (tree["gen"], tree["reader"]) == (None, None)


def test_a_variable_of_the_parent_target_reaches_the_early_run(tmp_path):
    extra = "group: WORD = right\ngroup: gen\ngen:\n\t@echo $(WORD) > $@"
    tree = Rules(tmp_path, "make", {"reader:": "cat gen > reader"}, goals="reader group", phony=["group"], extra=extra)
    tree.build()
    assert tree["reader"] == "right"


def test_more_early_readers_than_make_can_be_lent_tokens_for(tmp_path):
    rules = {f"r{n}:": f"read word < gen && echo $word > r{n}" for n in range(MAX_LENT + 50)} | {"gen:": "echo 1 > gen"}
    tree = Rules(tmp_path, "make", rules)
    assert "jobserver" not in tree.build("-j2").output
    assert {tree[f"r{n}"] for n in range(MAX_LENT + 50)} == {"1"}


# Producers that only earlier builds name


@pytest.mark.parametrize(
    ("tool", "writes", "reads"),
    [("make", "cat source > side", "cat side"), ("ninja", "cat source >> side", "tail -1 side")],
    ids=["byproduct", "appended"],
)
def test_an_undeclared_output_is_waited_for_from_the_second_build_on(tmp_path, tool, writes, reads):
    rules = {"reader: source": f"{reads} > reader", "gen: source": f"{writes}; touch gen"}
    tree = Rules(tmp_path, tool, rules, sources={"source": "old\n"})
    tree.build("gen")
    tree.write("source", "new\n")
    assert tree.plain("-j1").files["reader"] == "old"
    tree.build("-j1")
    assert tree["reader"] == "new"


def test_a_mode_that_another_rule_sets_is_waited_for_from_the_second_build_on(tmp_path):
    rules = {"tool: source": "rm -f tool; cat source > tool", "out: tool": "./tool > out"}
    tree = Rules(tmp_path, "ninja", rules | {"mode: tool": "chmod +x tool; touch mode"}, sources={"source": "echo 1\n"})
    tree.build("mode")
    tree.write("source", "echo 2\n")
    assert "Permission denied" in tree.plain("-j1").output
    tree.build("-j1")
    assert tree["out"] == "2"


def test_knowledge_that_is_out_of_date_costs_no_more_than_a_wait(tmp_path):
    rules = {"reader: source": "cat side > reader || true", "gen: source": ". ./source; touch gen"}
    tree = Rules(tmp_path, "ninja", rules, sources={"source": "echo 1 > side\n"})
    tree.build("gen")
    tree.write("source", "cat reader\n")
    tree.build("-j1")
    assert tree["reader"] == "1"


# Other routes to a file


@pytest.mark.parametrize(
    ("makes", "looks", "sees"),
    [
        ("ln -s there gen", "readlink gen", "there"),
        ("echo > gen", "basename $(realpath -e gen)", "gen"),
        ("mkdir gen; echo 1 > gen/a", "cat gen/a", "1"),
    ],
    ids=["readlink", "realpath", "directory"],
)
def test_a_look_is_healed_too(tmp_path, makes, looks, sees):
    tree = Rules(tmp_path, "ninja", {"reader:": f"{looks} > reader", "gen:": makes}, sources={"there": ""})
    assert tree.plain("-j1").returncode != 0
    tree.build("-j1")
    assert tree["reader"] == sees


def test_a_second_hard_link_to_a_stale_output(tmp_path):
    rules = {"reader:": "cat staged > reader", "gen: source": "cat source > gen"}
    tree = Rules(tmp_path, "ninja", rules, sources={"gen": "old\n", "source": "new\n"})
    (tree.directory / "staged").hardlink_to(tree.directory / "gen")
    tree.build("-j1")
    assert tree["reader"] == "new"


def test_a_reader_in_a_nested_build_is_healed_from_the_outer_one(tmp_path):
    rules = {"inner:": "make -sC sub && touch inner", "gen:": "echo 1 > gen"}
    tree = Rules(tmp_path, "ninja", rules, sources={"sub/Makefile": "out:\n\tcat ../gen > $@\n"})
    assert tree.plain("-j1").returncode != 0
    tree.build("-j1")
    assert tree["sub/out"] == "1"
    assert [hold.outcome for hold in holds(tree.directory)] == ["released"]
    assert sorted(action.exit for action in load(str(tree.directory)).actions) == [0, 0, 0]
