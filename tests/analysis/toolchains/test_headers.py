"""Which differences between two compilers' views of a header count, with the real preprocessors."""

import shutil
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from launcher.abi.compiler_identity import Compiler
from launcher.analysis.toolchains.headers.conditionals import deciding
from launcher.analysis.toolchains.headers.differences import UnitComparison
from launcher.analysis.toolchains.headers.parse_output import PreprocessedSource
from launcher.analysis.toolchains.headers.preprocess import _disguise, _run

GCC, CLANG = Compiler("GCC", (12, 2, 0)), Compiler("Clang", (19, 1, 7))


def either(clang, gcc, rest=""):
    return f"#ifdef __clang__\n{clang}\n#else\n{gcc}\n#endif\n{rest}\n"


def in_body(clang, gcc, head="inline int f(int x)"):
    return f"{head} {{\n{either(clang, gcc)}return x;\n}}\n"


def macro(clang, gcc, use):
    return either(f"#define M{clang}", f"#define M{gcc}", use)


HARMLESS = {
    "attribute": macro(" [[clang::noinline]]", " __attribute__((cold))", "M inline int f(int x) { M; return x; }"),
    "expect": macro("(x) __builtin_expect(!!(x), 1)", "(x) (x)", "inline int f(int x) { return M(x > 1) ? 2 : 3; }"),
    "fallthrough": in_body("[[fallthrough]];", "do { } while (0);"),
    "unused": in_body("(void)x;", ""),
    "unreachable": in_body("if (x) __builtin_unreachable();", "if (x) abort();"),
    "builtin or loop": in_body("x = __builtin_popcount(x);", "int n = 0;\nfor (; x; x &= x - 1) {\nn++;\n}\nx = n;"),
    "helper": either("inline int fast(int x) { return __builtin_clz(x); }", "", in_body("fast(x);", "slow(x);")),
    "pragma": in_body('_Pragma("clang loop unroll(full)")', "#pragma GCC ivdep"),
    "assertion": in_body('static_assert(sizeof(x) == 4, "");', ""),
    "specifiers": either("constexpr int f(int x) noexcept { return x; }", "inline int f(int x) throw() { return x; }"),
    "one side's function": either("inline int f(int x) { return x; }", ""),
    "member function": f"struct S {{ int a;\n{either('void g();', 'static int n;')}}};",
    "compiler's name": either('const char name[] = "clang";', 'const char name[] = "gcc";'),
    "never called": in_body("x = 1;", "x = 2;", "inline int unused(int x)"),
    "feature test": "#ifdef __clang__\n#define E __has_feature(cxx_exceptions)\n#else\n#define E __cpp_exceptions\n"
    "#endif\ninline int f(int x) {\n#if E\nthrow x;\n#endif\n}",
    "the C library's macros": "#include <assert.h>\n#include <math.h>\ninline int f(int x) { assert(isnan(x)); }",
}
# With the definition, and the line of the directive that is to blame.
HARMFUL = {
    "body": (in_body("x = 1;", "x = 2;"), "f", 2),
    "one side's statement": (in_body("x++;", ""), "f", 2),
    "whole function": (either("inline int f(int) { return 1; }", "inline int f(int x) { return 2; }"), "f", 1),
    "macro": ("\n" + macro(" 1", " 2", "#define N (M + 1)\ninline int f(int) { return N; }"), "f", 2),
    "beside a builtin": (macro("(x) __builtin_expect(x, 1)", "(x) x", in_body("x = 1;", "x = 2;", "int f(int x)"))
        .replace("return x", "return M(x)"), "f", 7),
    "the same builtin": (in_body("x = __builtin_clz(x + 1);", "x = __builtin_clz(x);"), "f", 2),
    "constant": (either("constexpr int K = 1;", "constexpr int K = 2;", "int f(int) { return K; }"), "K", 1),
    "enumerator": (either("enum { Size = 1 };", "enum { Size = 2 };", "struct S { char a[Size]; };"), "", 1),
    "alias": (either("typedef int T;", "typedef long T;", "struct S { T a; };"), "T", 1),
    "member": (f"namespace n {{ class S final {{ public: int a;\n{either('int b;', '')}}}; }}", "n::S", 2),
    "C structure": (f"typedef struct {{\n{either('int b;', 'long b;')}}} S;", "S", 2),
    "template": ("template <class T = int, bool = 1 < 2> int g() { return 0; }\ntemplate <class T = int> struct S {\n"
        + in_body("x = 1;", "x = 2;", "template <class U = T> auto f(U x) -> int") + "};", "S::f", 4),
    "operator": (f"struct S {{ {in_body('x = 1;', 'x = 2;', 'int operator()(int x) const')} }};", "S::operator (", 2),
    "initializer": (macro(" 1", " 2", "struct S { int a, b; S() : a{0}, b{M} {} };"), "S::S", 1),
}  # fmt: skip


@pytest.fixture(params=[("gcc", GCC, CLANG), ("clang-19", CLANG, GCC)], ids=["gcc", "clang"])
def differences(request, tmp_path):
    program, own, other = request.param

    def compare(header):
        (tmp_path / "a b.h").write_text(textwrap.dedent(header) + '\nextern "C" void api();\n')
        (tmp_path / "app.cpp").write_text('#include "a b.h"\nint main() { return f(1); }\n')
        words = ["-w", "-E", "-dD", "-dI", "-x", "c++", "app.cpp"]
        texts = (_run(shutil.which(program), [*more, *words], tmp_path, {}) for more in ([], _disguise(own, other)))
        contrast = UnitComparison(*(PreprocessedSource(text, str(tmp_path)) for text in texts))
        assert list(contrast.shared_with({("other",)})) == []
        return [
            ("::".join(branch.entity.name), deciding(branch, contrast.own, contrast.other)[1])
            for branch, _ in contrast.shared_with({("api",)})
        ]

    return compare


@pytest.mark.parametrize("case", HARMLESS)
def test_portability_is_harmless(differences, case):
    assert differences(HARMLESS[case]) == []


@pytest.mark.parametrize("case", HARMFUL)
def test_another_meaning_is_found(differences, case):
    header, name, line = HARMFUL[case]
    assert differences(header) == [(name, line)]


_WORDS = (
    """( ) { } [ ] < > ; : :: , = * operator namespace struct enum extern "C" typedef template public f api 1 " '"""
)
_SOUP = st.lists(st.sampled_from([*_WORDS.split(), "\n", "__attribute__", '\n# 3 "a\\q.h" 1\n', '\n#include "a.h"\n']))


@given(_SOUP, _SOUP)
@settings(max_examples=200)
def test_any_text_can_be_compared(first, second):
    own, other = (
        PreprocessedSource('# 1 "a.h" 1\n' + " ".join(words), "/nowhere") for words in (first, first + second)
    )
    assert all(branch.own != branch.other for branch, _ in UnitComparison(own, other).shared_with({("api",), ("f",)}))
    assert list(UnitComparison(own, own).shared_with({("api",)})) == []


def test_deep_nesting_is_passed_over():
    own, other = (
        PreprocessedSource('# 1 "a.h"\n' + "struct S {" * 5000 + end + "};" * 5000, "/") for end in ("int a;", "")
    )
    assert list(UnitComparison(own, other).shared_with({("S",)})) == []
