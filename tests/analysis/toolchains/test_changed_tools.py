"""Tools that change between builds, and the evidence that is kept about them."""

import shutil

import pytest

from launcher.log.load import load
from tests.support.toolchains import make, one_source, shell, warnings

SOURCES = {"one.c": "int two(void);\nint main(void) { return two(); }\n", "two.c": "int two(void) { return 0; }\n"}
RULES = {"app": ("one.o two.o", "gcc $^ -o $@"), "%.o": ("%.c", "./cc -c $<")}

NO_REMAKES = {"INKDRY_REMAKE_SKIP": "*"}  # these tools lie in the source tree, so their outputs would be made again


def script(name, line):
    return f"rm -f {name}; printf '#!/bin/sh\\n{line}\\n' > {name}; chmod +x {name}"


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        (script("cc", 'exec gcc "$@"'), script("cc", 'exec gcc -O1 "$@"'), ["cc (sha256"]),
        ("ln -s /usr/bin/clang-14 cc", "ln -sf /usr/bin/clang-19 cc", ["clang version 14.", "clang version 19."]),
    ],
)
def test_a_compiler_changes_until_all_is_rebuilt(project, before, after, words):
    shell(project.write(SOURCES), before)
    make(project, RULES, NO_REMAKES)
    shell(project, f"{after}; rm one.o")
    make(project, RULES, NO_REMAKES)
    [warning] = warnings(project)
    assert (warning.kind, warning.fix) == ("changed-tool", "delete two.o and build again, or build from clean")
    assert all(word in warning.message for word in words)
    shell(project, "rm two.o")
    make(project, RULES, NO_REMAKES)
    assert warnings(project) == []


def test_the_same_content_is_the_same_tool(project):
    for _ in range(2):
        shell(project.write(SOURCES) if not project.source.exists() else project, script("cc", 'exec gcc "$@"'))
        shell(project, "rm -f one.o")
        make(project, RULES, NO_REMAKES)
    assert warnings(project) == []


def test_a_tool_that_the_build_makes_may_change(project):
    rules = {"all": ("a.txt b.txt", ":"), "%.txt": ("| tool", "./tool > $@"), "tool": ("tool.c", "gcc tool.c -o tool")}
    make(project.write({"tool.c": "int main(void) { return 0; }\n"}), rules)
    shell(project.write({"tool.c": "int changed;\nint main(void) { return 0; }\n"}), "rm a.txt tool")
    make(project, rules, NO_REMAKES)
    runs = [action for action in load(str(project.binary)).actions if "${SOURCE}/tool" in action.executed]
    assert len({one.sha256 for action in runs for one in action.inputs if one.path == "${SOURCE}/tool"}) == 2
    assert warnings(project) == []


def test_evidence_is_gathered_once_and_copied_into_each_log(project):
    shell(project.write(SOURCES), "clang-14 -c two.c")
    state, seen = project.source.with_name("state"), []
    for _ in range(2):
        shell(project, "rm -f app")
        make(project, one_source("gcc", "one.c", "two.o"), env={"INKDRY_DIR": str(state)})
        facts = load(str(state)).facts.values()
        assert [signature for fact in facts for signature in fact.get("compilers", ())] == [
            "Debian clang version 14.0.6"
        ]
        assert any(fact.get("macros", {}).get("__GNUC__") == "12" for fact in facts)
        seen.append((state / "evidence").read_bytes())
        shutil.rmtree(state / "logs")
    assert seen[0] == seen[1]
