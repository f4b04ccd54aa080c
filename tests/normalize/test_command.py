"""What normalization adds to a command, and that real compilers then give the same bytes and no complaint."""

import os
import shlex
import shutil

import pytest

from launcher.errors import UserError
from launcher.log.roots import Roots
from launcher.normalize.command import MAX_ARGUMENT, Normalizer
from tests.support import project
from tests.support.project import run

COMPILERS = ("gcc", "clang-14", "clang-19")
SOURCE = '#include "a.h"\nconst char *file = __FILE__, *date = __DATE__ __TIME__;\nint main(void) { return zero(); }\n'
NORMALIZER = Normalizer(Roots({"SOURCE": "/s", "BUILD": "/b"}))


def environment(**changes):
    return project.environment(**{"INKDRY_NORMALIZE": "paths,env"} | changes)


def normalized(text, **env):
    return NORMALIZER.apply(shlex.split(text), "/b", environment(**env))


def added(text, **env):
    return [word for word in normalized(text, **env).argv if word not in shlex.split(text)]


class Checkout:
    """One source file and its header, compiled in a subdirectory of the build root."""

    def __init__(self, top, source="src", build="build", **others):
        self.source, self.cwd = top / source, top / build / "lib"
        for directory in (self.source, self.cwd):
            directory.mkdir(parents=True, exist_ok=True)
        (self.source / "a.c").write_text(SOURCE)
        (self.source / "a.h").write_text("static int zero(void) { return 0; }\n")
        self.normalizer = Normalizer(Roots({"SOURCE": str(self.source), "BUILD": str(self.cwd.parent), **others}))

    def compile(self, *argv, source=None, **env):
        argv = [*argv, "-Werror", "-g", "-c", str(source or self.source / "a.c"), "-o", "a.o"]
        result = self.normalizer.apply(argv, str(self.cwd), environment(**env))
        assert run(*result.argv, cwd=self.cwd, env=env | result.pins, check=True).output == ""
        return (self.cwd / "a.o").read_bytes()


@pytest.mark.parametrize("compiler", COMPILERS)
def test_every_layout_gives_one_object(compiler, tmp_path):
    layouts = [("src", "build"), ("src", "src/out"), ("out/src", "out"), ("src", "src-b"), ("s p'é,\"", "b $x")]
    checkouts = [Checkout(tmp_path / str(number), *layout) for number, layout in enumerate(layouts)]
    objects = {checkout.compile(compiler) for checkout in checkouts}
    assert len(objects) == 1
    assert b"./a.c\0" in (only := objects.pop())
    assert b"Jan  1 198000:00:00" in only
    assert len({checkout.compile(compiler, INKDRY_NORMALIZE="env") for checkout in checkouts[:2]}) == 2


@pytest.mark.parametrize("compiler", COMPILERS)
def test_relative_sources_do_not_tell_where_the_build_is(compiler, tmp_path):
    first, second = Checkout(tmp_path / "1"), Checkout(tmp_path / "2", "other", "deep/build")
    objects = {one.compile(compiler, source=os.path.relpath(one.source / "a.c", one.cwd)) for one in (first, second)}
    assert len(objects) == 1


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_directory_entered_through_a_symlink(compiler, tmp_path):
    checkout = Checkout(tmp_path)
    (tmp_path / "link").symlink_to(checkout.cwd.parent)
    assert checkout.compile(compiler, PWD=tmp_path / "link/lib") == checkout.compile(compiler)


def test_a_root_with_an_equals_sign(tmp_path):
    odd, usual = Checkout(tmp_path / "a=b"), Checkout(tmp_path / "c")
    assert odd.compile("gcc") == usual.compile("gcc")
    assert bytes(odd.source / "a.c") in odd.compile("clang-19")  # not mapped, and not garbled


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_neighbour_of_a_root_keeps_its_name_until_it_is_a_root(compiler, tmp_path):
    neighbour = Checkout(tmp_path, "src-sdk").source
    assert bytes(neighbour / "a.c") in Checkout(tmp_path).compile(compiler, source=neighbour / "a.c")
    named = Checkout(tmp_path, SDK=str(neighbour)).compile(compiler, source=neighbour / "a.c")
    assert b"/sdk/a.c" in named
    assert bytes(tmp_path) not in named


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(("mapped", "expected"), [("", "/own/src/a.c"), ("src", "/own/a.c"), ("src/a", "/own.c")])
def test_the_users_own_map_wins(compiler, mapped, expected, tmp_path):
    content = Checkout(tmp_path).compile(compiler, f"-fmacro-prefix-map={tmp_path / mapped}=/own")
    assert expected.encode() in content
    assert bytes(tmp_path) not in content


@pytest.mark.parametrize("compiler", COMPILERS)
def test_the_users_own_epoch_wins(compiler, tmp_path):
    assert b"Sep 13 202012:26:40" in Checkout(tmp_path).compile(compiler, SOURCE_DATE_EPOCH="1600000000")


@pytest.mark.parametrize(
    ("compiler", "name", "keeps_path"),
    [
        *((compiler, name, False) for compiler in ("gcc", "clang-19") for name in ("a.s", "a.S", "a.i")),
        *(("clang-14", name, name != "a.i") for name in ("a.s", "a.S", "a.i")),  # its assembler ignores prefix maps
    ],
)
def test_other_languages_pass_werror(compiler, name, keeps_path, tmp_path):
    checkout = Checkout(tmp_path)
    (checkout.source / name).write_text("int f;\n" if name == "a.i" else ".text\nf: nop\n")
    content = checkout.compile(compiler, source=checkout.source / name)
    assert (bytes(tmp_path) in content) == keeps_path


def test_clang_with_the_systems_assembler(tmp_path):
    checkout = Checkout(tmp_path)
    (checkout.source / "a.s").write_text(".text\nf: nop\n")
    argv = ["clang-19", "-fno-integrated-as", "-c", f"{checkout.source}/a.s"]
    result = checkout.normalizer.apply(argv, str(checkout.cwd), environment())
    assert run(*result.argv, cwd=checkout.cwd, check=True).output == ""


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("option", ["-g", "-gsplit-dwarf"])
def test_the_options_also_suit_preprocessed_text(compiler, option, tmp_path):
    """distcc and icecream run the same options on it."""
    (tmp_path / "a.i").write_text("int f;\n")
    options = [word for word in added(f"{compiler} {option} -c /s/a.c") if not word.startswith("-D")]
    assert options
    assert run(compiler, *options, "-Werror", "-c", "a.i", cwd=tmp_path, check=True).output == ""


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def test_an_old_compiler_gets_only_what_it_takes(tmp_path):
    old = script(tmp_path / "gcc", 'case "$*" in *-ffile-prefix*|*-fmacro-prefix*) exit 1;; esac; exec gcc "$@"')
    assert added(f"{old} -c /s/a.c") == ["-fdebug-prefix-map=/b=.", "-fdebug-prefix-map=/s=."]


def test_a_script_named_cc_is_treated_as_what_it_runs(tmp_path):
    disguised = script(tmp_path / "cc", 'exec clang-19 "$@"')
    assert added(f"{disguised} -flto -c /s/a.c") == added("clang-19 -flto -c /s/a.c") != added("gcc -flto -c /s/a.c")


def test_hipcc_gets_an_id_that_does_no_harm_to_plain_sources(tmp_path):
    hipcc = script(tmp_path / "hipcc", 'exec clang-19 "$@"')
    assert any(word.startswith("-cuid=") for word in added(f"{hipcc} -c /s/a.cpp"))
    assert Checkout(tmp_path).compile(hipcc) == Checkout(tmp_path).compile("clang-19")


def test_a_stranger_under_a_compilers_name_gets_nothing(tmp_path):
    assert added(f"{shutil.copy('/bin/true', tmp_path / 'gcc')} -c /s/a.c") == []


@pytest.mark.parametrize(
    "text",
    [
        *("python3 gen.py -c a.c", "/absent/gcc -c a.c", "gcc --version", "clang-19 -flto a.o", "gcc -c a.c @absent"),
        *("ar rcU l.a a.o", "ar cru l.a a.o", "ar rv l.a a.o", "ar x l.a", "ranlib -U l.a", "sh -c 'echo gcc -c a.c'"),
        *("sh -c 'PATH=/old:$PATH gcc -c a.c'", "sh -c 'export PATH=/old; gcc -c a.c'", "sh -c '. ./env; gcc -c a.c'"),
    ],
)
def test_what_is_left_alone(text):
    assert added(text) == []


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("clang-19 -x hip", "-cuid="),
        ("clang-19 -x cuda", "-cuid="),
        ("gcc -flto", "-frandom-seed="),
        ("gcc --coverage", "-frandom-seed="),
        ("nvcc -x cu", "--frandom-seed="),
    ],
)
def test_ids_are_distinct_and_yield_to_the_users(text, option):
    def ids(command):
        return [word for word in shlex.split(" ".join(normalized(command).argv)) if word.startswith(option)]

    found = [ids(f"{text} -c /s/a.cpp {rest}") for rest in ("-o a.o", "-o b.o", "-o a.o -DX")]
    assert len({only for (only,) in found}) == 3
    assert ids(f"{text} -c /s/a.cpp {option}7") == [f"{option}7"]
    assert ids(f"sh -c 'for f in a b; do {text} -c $f.cpp; done'") == []


def test_sccache_keeps_charge_of_nvccs_temporary_files():
    assert set(added("nvcc -c /s/k.cu")) - set(added("sccache nvcc -c /s/k.cu")) == {"--objdir-as-tempdir"}


def test_shell_text_keeps_all_else_as_written():
    text = ": && cd /b && ccache \"gcc\" -c $X /s/a.c 2>&1 | tee 'l o g' && ar qc l.a *.o && ranlib l.a # gcc -c b.c"
    maps = "-ffile-prefix-map=/b=. -ffile-prefix-map=/s=. -ffile-prefix-map=../s=."
    expected = text.replace('"gcc"', f'"gcc" {maps}').replace("qc", "qcD").replace("ranlib", "ranlib -D")
    once = NORMALIZER.apply(["/bin/sh", "-c", text], "/", environment()).argv
    assert once == ("/bin/sh", "-c", expected)
    assert NORMALIZER.apply(once, "/", environment()).argv == once


def test_shell_text_never_grows_past_what_linux_runs():
    text = "gcc -c /s/a.c #".ljust(MAX_ARGUMENT - 10, "x")
    assert NORMALIZER.apply(["sh", "-c", text], "/b", environment()).argv[2] == text


@pytest.mark.parametrize("archiver", ["ar", "llvm-ar-19"])
def test_an_archiver_that_keeps_times_by_default(archiver, tmp_path):
    timed = script(tmp_path / "ar", f'case $1 in --*) exec {archiver} "$@";; esac; k=$1; shift; {archiver} U$k "$@"')

    def archive(mtime, setting):
        (tmp_path / "member").touch()
        os.utime(tmp_path / "member", (mtime, mtime))
        run(*normalized(f"{timed} rc l.a member", INKDRY_NORMALIZE=setting).argv, cwd=tmp_path, check=True)
        return (tmp_path / "l.a").rename(tmp_path / "old.a").read_bytes()

    assert archive(1000, None) == archive(2000, None)
    assert archive(1000, "none") != archive(2000, "none")


@pytest.mark.parametrize(
    ("setting", "paths", "env"),
    [(" Env, paths ", True, True), ("paths", True, False), ("env", False, True), ("none", 0, 0)],
)
def test_parts(setting, paths, env):
    assert bool(added("gcc -c /s/a.c", INKDRY_NORMALIZE=setting)) == paths
    generator = normalized("llvm-tblgen a.td", INKDRY_NORMALIZE=setting)
    assert bool(generator.pins) == generator.fixed_addresses == env


@pytest.mark.parametrize("compiler", [*COMPILERS, "ccache gcc -flto", "sccache gcc"])
def test_by_default_an_ordinary_compile_runs_as_given(compiler):
    assert added(f"{compiler} -g -c /s/a.c", INKDRY_NORMALIZE=None) == []


@pytest.mark.parametrize(("text", "option"), [("clang-19 -x hip", "-cuid"), ("gcc -flto", "-frandom-seed")])
def test_by_default_a_compile_gets_its_id_and_nothing_else(text, option):
    assert [word.partition("=")[0] for word in added(f"{text} -c /s/a.cpp", INKDRY_NORMALIZE=None)] == [option]


def test_by_default_only_unset_hash_seeds_and_tablegens_addresses_are_pinned():
    env = {"INKDRY_NORMALIZE": None, "TZ": "AAA+9", "LC_ALL": "C", "PYTHONHASHSEED": None, "PERL_HASH_SEED": "7"}
    generator, tablegen = normalized("./generate", **env), normalized("llvm-tblgen a.td", **env)
    assert generator.pins == {"PYTHONHASHSEED": "0"}
    assert (generator.fixed_addresses, tablegen.fixed_addresses) == (False, True)


@pytest.mark.parametrize("setting", ["path", "0", "none,env"])
def test_an_unknown_part_is_named(setting):
    with pytest.raises(UserError, match=f"INKDRY_NORMALIZE is '{setting}'"):
        normalized("true", INKDRY_NORMALIZE=setting)


def test_only_generators_lose_address_randomization():
    texts = ("gcc -c a.c", "sh -c ': && gcc a.o && :'", "ar qc l.a a.o", "./generate", "sh -c 'gcc a.o && ./a.out'")
    assert [normalized(text).fixed_addresses for text in texts] == [False, False, False, True, True]
