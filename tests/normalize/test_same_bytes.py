"""One tree, built in two directories by two different callers, gives the same files."""

import hashlib
import re

import pytest

from tests.support.project import GENERATORS, MAKE, NINJA, REPRODUCIBLE, Project, cases, run
from tests.support.replays import as_json, base_names

CLANG = ("-DCMAKE_C_COMPILER=clang-19", "-DCMAKE_CXX_COMPILER=clang++-19")
COMPILERS = pytest.mark.parametrize("compiler", [(), CLANG], ids=["gcc", "clang"])
STRANGER = {"TZ": "AAA-13", "LC_ALL": "POSIX", "LANG": None, "HOME": "/nonexistent", "PYTHONHASHSEED": "77"}
NONE = {"INKDRY_NORMALIZE": "none"}

SMALL = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(small C)
        add_subdirectory(lib)
        add_executable(app main.c)
        target_link_libraries(app part)
        """,
    "lib/CMakeLists.txt": "add_library(part part.c)",
    "lib/part.c": "const char *part(void) { return __FILE__; }",
    "main.c": """
        #include <stdio.h>
        const char *part(void);
        int main(void) { return printf("%s %s %s %s", __FILE__, part(), __DATE__, __TIME__) < 0; }
        """,
}


def products(project, pattern=r".*\.[oa]|app"):
    """The digest of each object, archive and program."""
    files = [path for path in project.binary.rglob("*") if re.fullmatch(pattern, path.name) and path.is_file()]
    assert files
    return {str(path.relative_to(project.binary)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def build_twice(directory, fill, *options, env=REPRODUCIBLE, **settings):
    pair = Project(directory / "a"), Project(directory / "deeper/and-longer")
    for project, caller in zip(pair, ({}, STRANGER), strict=True):
        fill(project).configure(*options, **settings).build(env=caller | env, check=True)
    return pair


@pytest.mark.parametrize(("generator", "way"), [(NINJA, "cmake"), (MAKE, "cmake"), (NINJA, "launcher"), (MAKE, "run")])
@pytest.mark.exhaustive(usual=1)
def test_hip_objects_are_identical_by_default_and_keep_distinct_ids(tmp_path, generator, way):
    settings = {"env": {}, "generator": generator, "way": way}
    first, second = build_twice(tmp_path, lambda one: one.copy("scenarios/hip-cuid-path"), **settings)
    assert products(first) == products(second)
    assert len(set(re.findall(r"__hip_cuid_\w+", run("nm", first.binary / "app").stdout))) == 2
    assert first.app_is_right()


def test_hip_objects_differ_without_normalization(tmp_path):
    first, second = build_twice(tmp_path, lambda one: one.copy("scenarios/hip-cuid-path"), env=NONE)
    assert products(first, "kernel.cpp.o|app").items().isdisjoint(products(second).items())


@pytest.mark.timeout(1200)
@COMPILERS
@pytest.mark.parametrize(
    "recipe",
    [
        ("/usr/src/googletest", "-DCMAKE_CXX_FLAGS=-g", "-DBUILD_GMOCK=OFF"),
        ("scenarios/mlir-dialect", "-DCMAKE_CXX_FLAGS=-g"),
    ],
    ids=["googletest", "mlir-dialect"],
)
@pytest.mark.exhaustive
def test_real_projects(built, tmp_path, recipe, compiler):
    origin, *options = recipe
    second = Project(tmp_path / "some where/else").copy(origin).configure("--reproducible", *options, *compiler)
    second.build(jobs=2, env=STRANGER, timeout=600, check=True)
    assert any(name.endswith(".a") for name in products(second))
    assert products(built(*recipe, *compiler)) == products(second)
    expected = [("FlipPatterns.inc", "path")] if "mlir" in origin else []
    report = as_json("diff", built(*recipe, *compiler).binary, second.binary, status=len(expected))
    assert [(*base_names(root["outputs"]), root["cause"]) for root in report["roots"]] == expected
    assert report["derived"] == []


@COMPILERS
@pytest.mark.parametrize("generator", GENERATORS)
def test_lto_program_with_file_and_date(tmp_path, compiler, generator):
    options = ("-DCMAKE_C_FLAGS=-g -O2 -flto", "-DCMAKE_EXE_LINKER_FLAGS=" + "-fuse-ld=lld" * bool(compiler), *compiler)
    first, second = build_twice(tmp_path, lambda one: one.write(SMALL), *options, generator=generator)
    assert products(first, "app") == products(second, "app")
    assert run(first.binary / "app").stdout.replace("./", "") == "main.c lib/part.c Jan  1 1980 00:00:00"


def test_symlinked_roots_and_a_build_inside_the_source(tmp_path):
    usual, odd = Project(tmp_path / "usual").write(SMALL), Project(tmp_path / "real").write(SMALL)
    (tmp_path / "link").symlink_to(odd.source)
    odd.source, odd.binary = tmp_path / "link", tmp_path / "link/out"
    for project in (usual, odd):
        project.configure("--reproducible", "-DCMAKE_C_FLAGS=-g").build(check=True)
    assert products(usual) == products(odd)


def test_a_root_that_the_user_names(tmp_path):
    def build(directory, named):
        project = Project(tmp_path / directory).write(SMALL | {"../sdk/sdk.h": "static const char *sdk = __FILE__;"})
        sdk = project.source.parent / "sdk"
        project.configure("--reproducible", f"-DCMAKE_C_FLAGS=-g -include {sdk}/sdk.h")
        project.build(env={"INKDRY_ROOTS": f"SDK={sdk}" if named else None}, check=True)
        return products(project)

    assert build("a", named=True) == build("bb", named=True) != build("c", named=False)


def test_a_relative_runpath_is_the_remedy_for_shared_libraries(tmp_path):
    options = ("-DBUILD_SHARED_LIBS=ON", "-DCMAKE_BUILD_RPATH_USE_ORIGIN=ON", "-DCMAKE_C_FLAGS=-g")
    first, second = build_twice(tmp_path, lambda one: one.write(SMALL), *options)
    assert products(first, r"app|.*\.so") == products(second, r"app|.*\.so")


@pytest.mark.exhaustive
def test_nvcc_objects(tmp_path):
    files = {
        "Makefile": "../build/left.o ../build/right.o: ; mkdir -p $(@D) && nvcc -g -c '$(CURDIR)/k.cu' -o $@",
        "k.cu": """
            namespace { __device__ int total; }
            static __global__ void add(int amount) { total += amount; }
            __attribute__((used)) static const char *file = __FILE__;
            """,
    }

    def build(directory, env):
        project = Project(tmp_path / directory).write(files)
        run(
            "inkdry",
            "run",
            *(() if env is NONE else ("--reproducible",)),
            "--",
            "make",
            "../build/left.o",
            "../build/right.o",
            cwd=project.source,
            env=env,
            check=True,
        )
        return products(project)

    first = build("a", {})
    assert first == build("b b/c,d", STRANGER)
    assert first["left.o"] != first["right.o"]
    assert build("e", NONE) != build("f", NONE)


@pytest.mark.parametrize(("name", "generator", "case"), cases("vary-hash-seed") + cases("vary-time-zone"))
def test_generators_ignore_the_callers_environment(tmp_path, name, generator, case):
    project = Project(tmp_path).copy(f"corpus/{name}").configure("--reproducible", generator=generator)

    def generated(env):
        (project.binary / case["file"]).unlink(missing_ok=True)
        project.build(env=env, check=True)
        return (project.binary / case["file"]).read_bytes()

    assert generated({}) == generated(STRANGER) != generated(STRANGER | NONE)
