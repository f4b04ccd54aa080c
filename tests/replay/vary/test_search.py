"""`inkdry replay --vary` names what each generator follows, and blames nothing else."""

import pytest

from tests.support.project import REPRODUCIBLE, Project, cases, inkdry, run
from tests.support.replays import as_json, assert_identical, blamed, ninja_project, reasons, without_bubblewrap

PYTHON = "/usr/bin/python3"
WORDS = "ash Beech cedar _elm Fir hazel larch maple oak pine"
STATIC = """
    #include <dirent.h>
    #include <locale.h>
    #include <pthread.h>
    #include <semaphore.h>
    #include <stdint.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/random.h>
    #include <sys/stat.h>
    #include <time.h>
    #define IS(word) !strcmp(argv[1], word)
    sem_t done;
    void *work(void *unused) { nanosleep(&(struct timespec){0, 20000000}, NULL); sem_post(&done); return unused; }
    int main(int argc, char **argv) {
      if (IS("year")) printf("%ld\\n", time(NULL) / 31556952);
      if (IS("seeded")) srand(time(NULL)), printf("%d\\n", rand());
      if (IS("random")) { long n; getrandom(&n, sizeof n, 0); printf("%ld\\n", n); }
      if (IS("temporary")) { char name[] = "/tmp/XXXXXX"; mkstemp(name); puts(name); remove(name); }
      if (IS("list")) { DIR *d = opendir("items"); for (struct dirent *e; (e = readdir(d));) puts(e->d_name); }
      if (IS("mtime")) { struct stat s; stat("words", &s); printf("%ld\\n", s.st_mtime); }
      if (IS("decimal")) setlocale(LC_ALL, ""), printf("%.1f\\n", 1.5);
      if (IS("pointer")) printf("%p\\n", (void *)&argc);
      if (IS("order")) { void *a = malloc(40), *b = malloc(40); puts((uintptr_t)a < (uintptr_t)b ? "a b" : "b a"); }
      if (IS("variable")) puts(getenv("FLAVOUR") ?: "plain");
      if (IS("deadline")) {
        pthread_t thread; struct timespec end;
        sem_init(&done, 0, 0), pthread_create(&thread, NULL, work, NULL);
        clock_gettime(CLOCK_REALTIME, &end), end.tv_sec += 50;
        puts(sem_timedwait(&done, &end) ? "late" : "in time");
      }
      if (IS("steady")) time(NULL), puts("always");
    }
"""
OBJECTS = """
    class Node:
        def __init__(self, number): self.number = number
    print([node.number for node in set(map(Node, range(9)))])
"""
FILES = {"static.c": STATIC, "objects.py": OBJECTS, "words": WORDS.replace(" ", "\n") + "\n"}
FILES |= {f"items/{word}": "" for word in WORDS.split()}
CORPUS = {name: case for name, _, case in cases("vary-")}

# Output: the command that prints it, and the causes.
GUILTY = {
    "sh-sort": ("sort words", "locale"),
    "sh-month": ("date -u -d @1600000000 +%B", "locale"),
    "sh-gzip": ("gzip -c words", "mtime"),
    "sh-gzip-own": ("cp words own.tmp && gzip -c own.tmp && rm own.tmp", "mtime"),
    "sh-stat": ("stat -c %Y words", "mtime"),
    "sh-urandom": ("od -An -N8 -tx8 /dev/urandom", "random"),
    "sh-uuid": ("cat /proc/sys/kernel/random/uuid", "random"),
    "sh-pid": ("echo $$", "random"),
    "sh-find": ("find items -type f", "readdir"),
    "sh-unset": ("echo ${BUILD_NUMBER:-none}", "environment"),
    "sh-host": ("uname -n", "environment"),
    "sh-whoami": ("whoami", "environment"),
    "sh-env": ("env | LC_ALL=C sort", "environment"),
    "sh-epoch": ("echo ${SOURCE_DATE_EPOCH:-$(date +%s)}", "time"),
    "sh-date": ("date", "time"),
    "sh-date-sort": ("date && sort words", "time locale"),
    "sh-two": ("date +%s && od -An -N8 -tx8 /dev/urandom", "time random"),
    "bash-random": ("bash -c 'echo $RANDOM $RANDOM'", "random"),
    "py-isolated": (f"{PYTHON} -I -S -c 'print(set(open(\"words\")))'", "hashseed"),
    "py-random": (f"{PYTHON} -S -c 'import os; print(os.urandom(8))'", "random"),
    "py-elapsed": (f"{PYTHON} -S -c 'from time import monotonic as m; print(m() - m())'", "time"),
    "py-objects": (f"{PYTHON} -S objects.py", "address"),
    "py-tested": (f"{PYTHON} -S -c 'import os; print(\"RELEASE\" in os.environ)'", "environment"),
    "perl-hash": ("perl -e 'print keys %{{map {$_, 1} <>}}' words", "hashseed"),
    "perl-zone": ("perl -e 'print scalar localtime 1600000000'", "timezone"),
    "perl-reference": ("perl -e 'print []'", "address"),
    "static-year": ("./static year", "time"),
    "static-seeded": ("./static seeded", "time"),
    "static-random": ("./static random", "random"),
    "static-temporary": ("./static temporary", "random"),
    "static-list": ("./static list", "readdir"),
    "static-mtime": ("./static mtime", "mtime"),
    "static-decimal": ("./static decimal", "locale"),
    "static-pointer": ("./static pointer", "address"),
    "static-order": ("./static order", "address"),
    "static-variable": ("./static variable", "environment"),
}
# The twins of those, mended.
INNOCENT = {
    "sort": "LC_ALL=C sort words",
    "lower-case": "grep '^[acehl]' words | sort",
    "month": "LC_ALL=C date -u -d @1600000000 +%B",
    "gzip": "gzip -nc words",
    "find": "find items -type f | LC_ALL=C sort",
    "tar": "tar -c --sort=name --mtime=@0 --owner=0 --group=0 --mode=go=rX,u+rw items",
    "temporary": "name=$(mktemp) && echo text > $name && cat $name && rm $name",
    "waits": "end=$(($(date +%s) + 1)); while [ $(date +%s) -lt $end ]; do sleep 0.1; done; echo done",
    "py-sorted": f"{PYTHON} -S -c 'print(sorted(set(open(\"words\"))))'",
    "perl-sorted": "perl -e 'print sort keys %{{map {$_, 1} <>}}' words",
    "static-deadline": "./static deadline",
    "py-timer": f"{PYTHON} -S -c 'import threading; print(threading.Event().wait(0.02))'",
    "static-steady": "./static steady",
}


@pytest.fixture(scope="module")
def generators(tmp_path_factory):
    commands = {name: command for name, (command, _) in GUILTY.items()} | {f"ok-{k}": v for k, v in INNOCENT.items()}
    rules = {f"{name}.out: static": f"({command}) > {name}.out" for name, command in commands.items()}
    rules["static: static.c"] = "gcc -w -pthread -static static.c -o static"
    return ninja_project(Project(tmp_path_factory.mktemp("generators")), rules, FILES)


@pytest.mark.timeout(600)
def test_each_generator_is_blamed_for_its_cause_alone_and_no_mended_one_is(generators):
    report = as_json("replay", generators, "--vary", status=1, timeout=580)
    assert blamed(report) == {f"{name}.out": causes.split() for name, (_, causes) in GUILTY.items()}
    assert (report["identical"], report["unchecked"], report["not_run"]) == (len(INNOCENT) + 1, [], [])


def test_the_variable_that_matters_is_named(generators):
    result = inkdry("replay", generators, "--vary", "--only", "sh-unset.out")
    assert "cause: environment (BUILD_NUMBER)" in result.stdout
    assert "    - none\n    + 7\n" in result.stdout


def test_causes_are_found_without_bubblewrap(generators, tmp_path):
    names = ["sh-sort", "sh-gzip", "sh-urandom", "static-list", "static-year", "static-order"]
    only = [f"--only={name}.out" for name in (*names, "ok-static-steady")]
    report = as_json("replay", generators, "--vary", *only, env=without_bubblewrap(tmp_path))
    assert blamed(report) == {f"{name}.out": [GUILTY[name][1]] for name in names}
    assert report["identical"] == 1


@pytest.mark.parametrize("name", CORPUS)
@pytest.mark.exhaustive(usual=2)
def test_corpus_case(project, name):
    case = CORPUS[name]
    generator = case["generators"][list(CORPUS).index(name) % len(case["generators"])]  # each in turn
    project.copy(f"corpus/{name}").configure(f"-DPYTHON={PYTHON}", generator=generator).build(check=True)
    assert blamed(as_json("replay", project.binary, "--vary", status=1)) == {case["file"]: [case["cause"]]}


def test_a_path_is_found_without_bubblewrap(project, tmp_path):
    project.copy("corpus/vary-build-path").configure().build(check=True)
    report = as_json("replay", project.binary, "--vary", env=without_bubblewrap(tmp_path))
    assert (blamed(report), report["unchecked"]) == ({"where.h": ["path"]}, [])


@pytest.mark.parametrize("env", [{}, REPRODUCIBLE], ids=["default", "reproducible"])
def test_a_compiler_is_blamed_for_the_date_and_not_for_its_paths(project, env):
    files = {"dated.c": "const char *built = __DATE__;\n", "plain.c": "const char *file = __FILE__;\n"}
    rules = {
        f"{name}-{cc}.o: {name}.c": f"{cc} -g -c $PWD/{name}.c -o {name}-{cc}.o".replace("$PWD", str(project.source))
        for name in ("dated", "plain")
        for cc in ("gcc", "clang-14")
    }
    report = as_json("replay", ninja_project(project, rules, files, env), "--vary")
    assert blamed(report) == {"dated-gcc.o": ["time"], "dated-clang-14.o": ["time"]}
    assert (len(report["unmapped"]), report["unchecked"], report["not_run"]) == (0 if env else 4, [], [])


@pytest.mark.parametrize("env", [{}, REPRODUCIBLE], ids=["default", "reproducible"])
def test_the_callers_locale_is_varied_and_the_makefiles_own_is_not(project, env):
    makefile = "all: mended loose\nmended: export LC_ALL = C\nmended loose: ; sort words > $@\n"
    project.write({"Makefile": makefile, "words": FILES["words"]})
    inkdry("run", "--", "make", cwd=project.source, env=env | {"LC_ALL": "C.UTF-8"}, check=True)
    assert blamed(as_json("replay", project.source, "--vary")) == {"loose": ["locale"]}


def test_the_users_own_epoch_stays(project):
    build = ninja_project(project, {"out:": "echo $SOURCE_DATE_EPOCH > out"}, env={"SOURCE_DATE_EPOCH": "1700000000"})
    assert_identical(as_json("replay", build, "--vary"))


def test_an_experiment_that_breaks_the_command_is_reported_as_not_run(project):
    build = ninja_project(project, {"out:": '[ "$(umask)" != 0077 ] || { echo too strict; exit 3; }; echo same > out'})
    report = as_json("replay", build, "--vary")
    assert_identical(report)
    assert [(each["cause"], each["reason"]) for each in report["not_run"]] == [
        ("umask", "the command then fails with status 3: too strict")
    ]


def test_experiments_that_need_ptrace_are_reported_as_not_run_where_it_is_taken(generators):
    traced = ["strace", "-f", "-qq", "-e", "trace=none", "-o", "/dev/null"]
    result = run(*traced, "inkdry", "replay", generators, "--vary", "--only", "ok-sort.out")
    assert result.returncode == 0, result.output
    assert "not run: experiments with time, readdir, random, for ok-sort.out: ptrace is not allowed" in result.stdout


def test_a_changed_tool_is_not_taken_for_nondeterminism(project, tmp_path):
    (tool := tmp_path / "tool").write_text("#!/bin/sh\necho steady\n")
    tool.chmod(0o755)
    build = ninja_project(project, {"out:": f"{tool} > out"})
    assert_identical(as_json("replay", build, "--vary"))
    tool.write_text("#!/bin/sh\ndate +%N\n")
    report = as_json("replay", build, "--vary", status=1)
    assert (report["divergent"], reasons(report)) == ([], {("changed tool", "tool")})
