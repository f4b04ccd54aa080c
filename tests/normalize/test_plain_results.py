"""By default a guarded build gives what the plain one gives, whatever the caller's locale, zone and umask."""

import re
import stat

import pytest

from tests.support.engines import SCCACHE, sccache_counts, sccache_settings
from tests.support.guarding import PROJECT
from tests.support.project import Project, cases, inkdry, run

# What the build tools keep for themselves holds times and the order of jobs.
BOOKKEEPING = re.compile(r"\.inkdry/|\.ninja_|.*/(?:compiler_depend\.|Progress/)")
# These append in the order in which jobs happen to run, or leave a process that writes later.
UNORDERED = re.compile(r".*\.log$")


@pytest.fixture(scope="module")
def unusual(tmp_path_factory):
    directory = tmp_path_factory.mktemp("locales")
    run("localedef", "-i", "de_DE", "-f", "ISO-8859-1", directory / "de_DE", check=True)
    return {"env": {"LOCPATH": directory, "LC_ALL": "de_DE", "TZ": "AAA-13:45"}, "umask": 0o027}


def results(project):
    """Every file of both trees with its mode, and what the program prints."""
    files = {}
    for tree in (project.source, project.binary):
        for path in tree.rglob("*"):
            if path.is_file() and not BOOKKEEPING.match(name := str(path.relative_to(tree))):
                content = sorted(path.read_bytes().splitlines()) if UNORDERED.match(name) else path.read_bytes()
                files[tree.name, name] = (stat.S_IMODE(path.stat().st_mode), content)
    ran = run(project.binary / "app")
    return files, ran.returncode, ran.output


def assert_same_results(project, generator, caller):
    project.configure("-DCMAKE_BUILD_TYPE=Debug", generator=generator, way="run").save()
    run("cmake", "--build", project.restore().binary, "-j8", check=True, **caller)
    plain = results(project)
    project.restore().build(check=True, **caller)
    assert results(project) == plain


@pytest.mark.parametrize(("name", "generator"), {name: generator for name, generator, _ in cases("ok-")}.items())
@pytest.mark.exhaustive(usual=4)
def test_correct_projects_of_the_corpus(project, unusual, name, generator):
    assert_same_results(project.copy(f"corpus/{name}"), generator, unusual)


def test_a_program_that_shows_its_surroundings(project, unusual):
    files = {
        "CMakeLists.txt": PROJECT
        + "add_custom_command(OUTPUT seen COMMAND sh ${CMAKE_SOURCE_DIR}/see.sh > seen)\n"
        + "add_executable(app main.c seen)",
        "see.sh": "date -d @0; printf 'a\\nB\\n' | sort; umask; cat /proc/self/personality; echo $SOURCE_DATE_EPOCH",
        "main.c": "#include <stdio.h>\nint main(void) { return puts(__FILE__) < 0; }",
    }
    assert_same_results(project.write(files), "Ninja", unusual)
    seen = (project.binary / "seen").read_text()
    assert "13:45" in seen
    project.restore().build(env=unusual["env"] | {"INKDRY_NORMALIZE": "paths,env"}, umask=0o027, check=True)
    assert (project.binary / "seen").read_text() != seen


def second_checkout(top, cache, *options, env):
    files = {"CMakeLists.txt": PROJECT + "add_library(a OBJECT a.c)", "a.c": "const char *f = __FILE__;"}
    for name in ("one", "two"):
        project, own = Project(top / name).write(files), env | {"CCACHE_BASEDIR": top / name}
        project.configure(f"-DCMAKE_C_COMPILER_LAUNCHER={cache}", "-DCMAKE_C_FLAGS=-g", *options, env=own)
        project.build(env=own, check=True)
    return re.search(r"(\w+) +s?ccache ", inkdry("doctor", project.binary, env=own).stdout)[1]


@pytest.mark.parametrize(("options", "hits", "state"), [((), 0, "limited"), (("--reproducible",), 1, "ok")])
def test_checkouts_share_ccaches_hits_when_doctor_says_so(tmp_path, options, hits, state):
    env = {"CCACHE_DIR": tmp_path / "cache"}
    assert second_checkout(tmp_path, "ccache", *options, env=env) == state
    assert f"direct_cache_hit\t{hits}\n" in run("ccache", "--print-stats", env=env).stdout


@pytest.mark.parametrize(("options", "hits", "state"), [((), 1, "ok"), (("--reproducible",), 0, "limited")])
def test_checkouts_share_sccaches_hits_when_doctor_says_so(tmp_path, options, hits, state):
    with sccache_settings(tmp_path) as env:
        env["SCCACHE_BASEDIRS"] = f"{tmp_path}/one:{tmp_path}/two"
        run(SCCACHE, "--start-server", env=env, check=True)
        assert second_checkout(tmp_path, SCCACHE, *options, env=env) == state
        assert sccache_counts(env)[0] == hits
