"""What command lines say about themselves."""

import shlex
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from launcher.log.roots import Roots
from launcher.normalize.command import Normalizer
from launcher.tools.describe import describe


def described(text):
    return describe(shlex.split(text), "/b")


@pytest.mark.parametrize(
    ("program", "family"),
    [
        *((name, "gcc") for name in ("/x/cc", "/x/c++", "g++-12", "arm-none-eabi-gcc-13.2.1", "x86_64-w64-g++-posix")),
        *((name, "clang") for name in ("clang++-19", "aarch64-linux-android21-clang", "amdclang++", "hipcc")),
        *((name, "ar") for name in ("ar", "llvm-ar-19", "x86_64-linux-gnu-gcc-ar-12", "gcc-ranlib")),
        *((name, "ld") for name in ("ld", "ld.lld-19", "aarch64-linux-gnu-ld.gold", "mold")),
        *((name, "tablegen") for name in ("llvm-min-tblgen", "mlir-tblgen-19", "clang-tblgen")),
        ("nvcc", "nvcc"),
        *((name, None) for name in ("tar", "clang-tidy", "clang-cl", "c++filt", "protocol-cc", "build", "gcc.py")),
    ],
)
def test_family(program, family):
    assert described(program).family == family


def test_cc_may_be_clang(tmp_path):
    (tmp_path / "cc").symlink_to(shutil.which("clang-19"))
    assert described(f"{tmp_path}/cc -c a.c").family == "clang"


@pytest.mark.parametrize(
    ("prefix", "wrappers", "cwd"),
    [
        ("/usr/bin/ccache distcc", ("ccache", "distcc"), "/b"),
        ("env -i -u X -C d A=1 sccache", ("env", "sccache"), "/b/d"),
        ("cmake -E env --unset=X A=/a/b -- icecc", ("cmake", "icecc"), "/b"),
        ("cmake -E __run_co_compile --tidy=clang-tidy --source=a.c --", ("cmake",), "/b"),
        ("/bin/bash ./libtool --silent --tag=CC --mode=compile ccache", ("libtool", "ccache"), "/b"),
        ("cmake -E chdir /d nice -n 5 timeout -k 1 9", ("cmake", "nice", "timeout"), "/d"),
    ],
)
def test_wrappers(prefix, wrappers, cwd):
    found = described(f"{prefix} gcc -c a.c")
    assert (found.argv, found.wrappers, found.outputs) == (("gcc", "-c", "a.c"), wrappers, (f"{cwd}/a.o",))


@pytest.mark.parametrize(
    ("text", "kind", "outputs", "inputs", "depfile"),
    [
        ("gcc -MD -MT x.o -MF x.o.d -ox.o -c ../a.c -include p.h", "compile", "x.o", "../a.c p.h", "x.o.d"),
        ("gcc -MMD -c d/a.c -o e/x.o -frobnicate", "compile", "e/x.o", "d/a.c", "e/x.d"),
        ("gcc -Wp,-MMD,.a.d -S d/a.c", "compile", "a.s", "d/a.c", ".a.d"),
        ("gcc -x c++-header p.hxx -o p.gch", "compile", "p.gch", "p.hxx", None),
        ("gcc -c -xc - -o /dev/null", "compile", "", "", None),
        ("clang -Xclang -include-pch -Xclang p.pch -mllvm -o -c a.c", "compile", "a.o", "a.c p.pch", None),
        ("gcc a.o l.a -Wl,-Map,m,--version-script=v,-soname,s -o s.so", "link", "s.so m", "a.o l.a v", None),
        ("gcc a.o -Xlinker --dependency-file=l.d", "link", "a.out", "a.o", "l.d"),
        ("nvcc -gencode arch=a,code=b -Xcompiler -c -x cu -dc k.cpp -o k.o", "compile", "k.o", "k.cpp", None),
        ("ld.lld -m elf -T s.ld a.o -z now -omagic -o app", "link", "app", "a.o s.ld", None),
        ("mlir-tblgen -gen-x -name N o.td -o o.inc -d o.d", "tablegen", "o.inc", "o.td", "o.d"),
        ("ar qc l.a a.o b.o", "archive", "l.a", "a.o b.o", None),
        ("ar --plugin p.so -r -b old.o l.a a.o", "archive", "l.a", "a.o", None),
        ("ranlib -D l.a", "archive", "l.a", "", None),
        ("ar x l.a", "custom", "", "", None),
        ("gcc --version", "custom", "", "", None),
        ("env -S 'gcc -c a.c'", "custom", "", "", None),
        ("libtool --mode=compile gcc -c a.c", "custom", "", "", None),
        ("python3 gen.py -o x", "custom", "", "", None),
        ("sh -c 'cd d && gen && cc a.o -o app && cd /e && strip app'", "link", "d/app", "d/a.o", None),
        ("sh -c ': && cmake -E rm -f l.a && ar qc l.a a.o && ranlib l.a && :'", "archive", "l.a", "a.o", None),
    ],
)
def test_files(text, kind, outputs, inputs, depfile):
    found = described(text)
    assert (found.kind, found.depfile) == (kind, depfile and f"/b/{depfile}")
    assert found.outputs == tuple(f"/b/{name}" for name in outputs.split())
    assert found.inputs == tuple(f"/b/{name}" for name in inputs.split())


def test_libraries():
    found = described("gcc a.o -Ld -l m -Wl,-L/e,-lz -l:x.a")
    assert (set(found.libraries), found.library_directories) == ({"m", "z", ":x.a"}, ("/b/d", "/e"))


def test_nvcc_options_files(tmp_path):
    (tmp_path / "includes.rsp").write_text('-I"/a b" -isystem=/c')
    found = describe(["nvcc", "--options-file", "includes.rsp", "-c", "k.cu"], str(tmp_path))
    assert (found.include_directories, list(found.responses)) == (("/a b", "/c"), [f"{tmp_path}/includes.rsp"])


TOOLS = shlex.split("gcc clang-19 nvcc ar ranlib ld llvm-tblgen env ccache cmake sh timeout")
WORDS = shlex.split(
    "-c -o -x -E -MD -M -MF -Wl, -Wp,-MD, -I -l @ a.c k.cu qc = - -C chdir env -optf -flto -ffile-prefix-map="
)


@settings(max_examples=400)
@given(st.sampled_from(TOOLS), st.lists(st.sampled_from([*WORDS, *TOOLS, "", "\udcff"]) | st.text(max_size=3)))
def test_any_words_are_described_and_normalized_once(normalizer, tool, words):
    found = describe([tool, *words], "/b")
    assert all(path.startswith("/") for path in (*found.inputs, *found.outputs))
    env = {"PATH": "/usr/bin"}
    once = normalizer.apply([tool, *words], "/b", env).argv
    assert normalizer.apply(once, "/b", env).argv == once


@pytest.fixture(scope="module")
def normalizer():
    return Normalizer(Roots({"SOURCE": "/s", "BUILD": "/b"}))
