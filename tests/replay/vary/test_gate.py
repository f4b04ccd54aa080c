"""`inkdry replay --vary` as a gate in CI: it misses no cause, and accepts the ones that it is told to."""

import shutil

import pytest

from launcher.replay.vary.conditions import DRAWS
from tests.support.project import Project, inkdry
from tests.support.replays import as_json, blamed, ninja_project

# Two records in the order of one random bit of an address, and with `-gen-rewriters` its own directory too.
GENERATOR = """
    #include <stdint.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    int main(int argc, char **argv) {
      FILE *out = fopen(argv[3], "w");
      if (!strcmp(argv[1], "-gen-rewriters")) fprintf(out, "// %s\\n", getcwd(NULL, 0));
      int bit = strstr(argv[3], "orders") && (uintptr_t)&argc >> 20 & 1;
      fputs(bit ? "first\\nsecond\\n" : "second\\nfirst\\n", out);
    }
"""
COPIES = 6


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    rules = {"two-tblgen:": "gcc gen.c -o two-tblgen", "stamp:": "date +%N > stamp"}
    outputs = {"where": "-gen-rewriters", "orders-where": "-gen-rewriters"}
    outputs |= {f"orders{number}": "-gen-decls" for number in range(COPIES)}
    rules |= {f"{name}: two-tblgen": f"./two-tblgen {option} -o {name}" for name, option in outputs.items()}
    return ninja_project(Project(tmp_path_factory.mktemp("gate")), rules, {"gen.c": GENERATOR})


def test_two_equally_common_orders_are_found_each_time_and_shown_from_a_bundle(build, tmp_path):
    assert 2 * 0.5**DRAWS < 1 / 1000  # once to see the difference, and once to name its cause
    copy = ninja_project(Project(tmp_path), {"gone:": "date +%Y > gone"})
    for log, trees, only, count in ((build, [], "-gen-decls", COPIES), (copy, [copy], "gone", 1)):
        inkdry("pack", log, "-o", tmp_path / "bundle", "--only", only, check=True)
        list(map(shutil.rmtree, trees))
        report = as_json("replay", tmp_path / "bundle", "--vary", status=1)
        assert list(blamed(report).values()) == [["time" if trees else "address"]] * count
        assert all(
            one["first"] and one["second"] for entry in report["divergent"] for one in entry["contrasts"].values()
        )
        assert all(entry["contrasts"] for entry in report["divergent"])


def test_an_ignored_cause_hides_no_other(build):
    report = as_json("replay", build, "--vary", "--only", "-gen-rewriters", "--only=stamp", "--ignore", "path,time")
    assert (blamed(report), report["identical"]) == ({"orders-where": ["address"]}, 1)
    assert [entry["accepted"] for entry in report["accepted"]] == [["time"]]


def test_a_baseline_accepts_each_cause_for_its_own_action(build, tmp_path):
    baseline, vary = tmp_path / "baseline.txt", ("replay", build, "--vary", "--only", "where")
    assert blamed(as_json(*vary, status=1)) == {"where": ["path"]}
    as_json(*vary, "--write-baseline", baseline, status=0)
    as_json("replay", build, "--vary", "--only", "orders0", "--write-baseline", baseline, status=0)
    assert [line.partition(":")[0] for line in baseline.read_text().splitlines()[1:]] == ["address", "path"]
    baseline.write_bytes(b"\xef\xbb\xbf" + baseline.read_bytes().replace(b"\n", b" \r\n"))
    as_json(*vary, "--only", "orders0", "--baseline", baseline, status=0)
    assert blamed(as_json(*vary, "--only", "orders1", "--baseline", baseline, status=1)) == {"orders1": ["address"]}


def test_bad_usage_is_one_line_and_loses_nothing(build):
    for arguments, message in {
        ("--ignore", "path"): "only --vary finds",
        ("--vary", "--ignore", "paths"): "`paths` is no value for --ignore",
        ("--vary", "--baseline", build / "gen.c"): "is not `CAUSE: ACTION`",
        ("--vary", "--baseline", build / "absent"): "No such file",
        ("--vary", "--write-baseline", build / "gen.c"): "would be overwritten",
    }.items():
        result = inkdry("replay", build, *arguments)
        assert (result.returncode, message in result.stderr, result.output.count("\n")) == (2, True, 1), result.output
