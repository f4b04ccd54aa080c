"""The reader of Ninja manifests, against Ninja itself."""

import os
import zlib

import pytest

from launcher.plan.api import Job
from launcher.plan.ninja.parse import Manifest
from launcher.plan.paths import Sources
from tests.support.plans import logged, opened, ordered, rules_of, shell_job
from tests.support.project import run

AWKWARD = {
    "build.ninja": """
        # A comment may end in a dollar $
        flags = -a$ b $$HOME $
            -c
        where = out
        pool few
          depth = 2
        rule copy
          # and stand among bindings
          command = cp $flags ${extra}$in $out # $
              $late
          pool = few
        rule list
          command = cat $out.rsp > $out
          rspfile = $out.rsp
          rspfile_content = $in_newline
        include more/rules.ninja
        build $where/a$ b.txt ./c$:d | hidden: copy in//one sub/../two $
            it's | implicit || first |@ check
          extra = $flags-x
          flags = own$
              word
        build $name: list $where/a$ b.txt
          name = named
        build first: stamp
        build check: stamp named
        build alias: phony named
        build spare: stamp alias
        subninja more/sub.ninja
        build after_sub: copy inner
        late = set-after-use
        default alias
    """,
    "more/rules.ninja": "rule stamp\n  command = touch $out\n",
    "more/sub.ninja": "flags = inner\nrule stamp\n  command = echo $flags $where > $out\nbuild inner: stamp\n",
}


def queried(directory, output):
    """The inputs of an output as `ninja -t query` marks them, with its validations."""
    lines = run("ninja", "-t", "query", output, cwd=directory, check=True).stdout.split("\n  outputs:")[0].splitlines()
    return [line[4:] for line in lines if line.startswith("    ")]


def assert_read_as_ninja_does(directory):
    manifest = Manifest(str(directory), "build.ninja", Sources())
    for edge in manifest.edges:
        marked = [f"| {name}" for name in edge.implicit_inputs] + [f"|| {name}" for name in edge.order_only]
        output = (edge.outputs + edge.implicit_outputs)[-1]
        assert edge.inputs + marked + edge.validations == queried(directory, output)
        told = run("ninja", "-t", "commands", "-s", output, cwd=directory, check=True).stdout
        assert manifest.value(edge, "command", quoted=True) == told.removesuffix("\n")
    listed = run("ninja", "-t", "targets", "all", cwd=directory, check=True).stdout.splitlines()
    ours = [f"{name}: {edge.rule_name}" for edge in manifest.edges for name in edge.outputs + edge.implicit_outputs]
    assert ours == listed


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_awkward_syntax_is_read_as_ninja_reads_it(project, line_end):
    project.write({name: text.rstrip(" ") for name, text in AWKWARD.items()})
    for name in AWKWARD:
        path = project.source / name
        path.write_bytes(path.read_bytes().replace(b"\n", line_end.encode()))
    assert_read_as_ninja_does(project.source)


def test_a_manifest_of_cmake_is_read_as_ninja_reads_it(project):
    project.copy("corpus/ok-odd-names").configure(way="plain")
    assert_read_as_ninja_does(project.binary)


def test_a_manifest_of_meson_is_read_as_ninja_reads_it(project):
    project.write(
        {
            "meson.build": """
                project('p', 'c')
                header = custom_target('h', output: 'gen.h', command: ['touch', '@OUTPUT@'])
                test('t', executable('app', 'main.c', header))
            """,
            "main.c": "int main(void) { return 0; }",
        }
    )
    run("meson", "setup", project.binary, project.source, check=True)
    assert_read_as_ninja_does(project.binary)
    plan = opened(project.binary, "ninja")
    assert ordered(plan, "gen.h", "app.p/main.c.o")
    assert {name for name, rule in rules_of(plan).items() if rule.outputs} == {"gen.h", "app.p/main.c.o", "app"}
    assert rules_of(plan)["meson-internal__test"].builds_nothing
    assert logged(plan).rules[rules_of(plan)["app.p/main.c.o"].index].inputs == ("${SOURCE}/main.c",)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((), {"out/a b.txt", "named", "first", "check"}),
        (("-j", "3", "-k0", "./first"), {"first"}),
        (("after_sub", "-v", "first"), {"after_sub", "inner", "first"}),
        (("inner^",), {"after_sub", "inner"}),
    ],
)
def test_goals_bring_their_inputs_and_validations(project, arguments, expected):
    plan = opened(project.write(AWKWARD).source, "ninja", *arguments)
    assert {name for name, rule in rules_of(plan).items() if plan.wanted(rule)} == expected


def test_order_passes_through_phony_edges_and_not_through_validations(project):
    plan = opened(project.write(AWKWARD).source, "ninja")
    assert ordered(plan, "first", "spare")
    assert not ordered(plan, "spare", "first")
    assert not ordered(plan, "check", "out/a b.txt")
    assert not ordered(plan, "first", "first")
    assert rules_of(plan)["spare"].inputs == (f"{project.source}/named",)
    assert plan.producers(f"{project.source}/alias") == []
    assert plan.outputs_in(f"{project.source}/out") == (f"{project.source}/out/a b.txt",)


def test_another_manifest_is_another_plan_and_builds_its_unused_outputs(project):
    project.write(AWKWARD | {"other.ninja": "include more/rules.ninja\nbuild a: stamp\nbuild b: stamp a\n"})
    plan = opened(project.source, "ninja", "-f", "other.ninja")
    assert plan.id == "other.ninja"
    assert [name for name, rule in rules_of(plan).items() if plan.wanted(rule)] == ["a", "b"]
    assert opened(project.source, "ninja", "-t", "clean") is None


def test_a_job_is_known_by_its_text_by_the_words_left_of_it_or_by_its_output(project):
    manifest = """
        rule run
          command = $text
        build a: run
          text = . '/b d/CMakeFiles/inkdry-step.sh' && cd one && MODE=1 ./gen "x y" > a 2>&1
        build b: run
          text = cd /two && ./gen z
        build c: run
          text = cd /three && ./gen z
        build d.o: run
          text = /opt/inkdry-launch cc -c $$SOURCE -o d.o
    """
    plan = opened(project.write({"build.ninja": manifest}).source, "ninja")
    assert plan.identify(shell_job(rules_of(plan)["a"].commands[0])).id == "a"
    assert plan.identify(shell_job('cd one && MODE=1 ./gen "x y" > a 2>&1')).id == "a"
    assert plan.identify(Job(("./gen", "x y"), ())).id == "a"
    assert plan.identify(Job(("./gen", "z"), (), cwd="/three")).id == "c"
    assert plan.identify(Job(("cc", "-c", "d.c", "-o", "d.o"), (), outputs=(f"{project.source}/d.o",))).id == "d.o"
    assert plan.identify(shell_job("./gen stranger")) is None


DYNDEP = {
    "build.ninja": """
        rule run
          command = $text
        build mods.dd: run mods.in
          text = cp mods.in mods.dd
        build user.o: run || mods.dd
          text = cat mod/a.mod > user.o
          dyndep = mods.dd
        build a.o: run || mods.dd
          text = mkdir -p mod && touch a.o mod/a.mod
          dyndep = mods.dd
    """,
    "mods.in": "ninja_dyndep_version = 1\nbuild user.o: dyndep | mod/a.mod\nbuild a.o | mod/a.mod: dyndep\n",
}


@pytest.mark.parametrize("how", ["finished", "unwrapped", "earlier"])
def test_a_dyndep_file_adds_outputs_and_order(project, how):
    plan = opened(project.write(DYNDEP).source, "ninja", "user.o")
    module = f"{project.source}/mod/a.mod"
    assert not ordered(plan, "a.o", "user.o")
    assert not plan.wanted(rules_of(plan)["a.o"])
    run("ninja", "mods.dd", cwd=project.source, check=True)
    if how == "finished":
        plan.finished(rules_of(plan)["mods.dd"])
    elif how == "unwrapped":
        plan.identify(shell_job("mkdir -p mod && touch a.o mod/a.mod"))
    else:
        plan = opened(project.source, "ninja", "user.o")
    assert ordered(plan, "a.o", "user.o")
    assert [rule.id for rule in plan.producers(module) if plan.due(rule, ())] == ["a.o"]
    assert zlib.crc32(os.fsencode(module)) in plan.output_hashes()
    assert logged(plan).rules[2].outputs == ("${SOURCE}/a.o", "${SOURCE}/mod/a.mod")


def test_rules_with_one_command_are_taken_in_an_order_that_ninja_could_run_them_in(tmp_path):
    chain = [f"link{number}" for number in range(1500)]
    edges = [f"build {name}: same || {before}" for before, name in zip(["", *chain], chain, strict=False)]
    manifest = ["rule same", "  command = true", "build unwanted: same", *reversed(edges), f"default {chain[-1]}", ""]
    (tmp_path / "build.ninja").write_text("\n".join(manifest))
    plan = opened(tmp_path, "ninja")
    assert [plan.identify(shell_job("true")).id for _ in chain] == chain
