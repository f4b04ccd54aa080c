"""Pins, the allow-list and the user's own roots."""

import pytest

from launcher.errors import UserError
from launcher.log.roots import Roots
from launcher.log.user_roots import with_user_roots
from launcher.normalize.command import Normalizer
from launcher.normalize.recorded_variables import recorded, without_secrets
from tests.support.project import environment, run

ROOTS = Roots({"SOURCE": "/s", "BUILD": "/b"}, {"/link": "SOURCE"})


@pytest.fixture(scope="module")
def german(tmp_path_factory):
    directory = tmp_path_factory.mktemp("locales")
    run("localedef", "-i", "de_DE", "-f", "ISO-8859-1", directory / "de_DE", check=True)
    return {"LOCPATH": str(directory), "LC_ALL": "de_DE", "LANGUAGE": None}


def pinned(*argv, env, **options):
    result = Normalizer(ROOTS).apply(argv, "/b", environment(INKDRY_NORMALIZE="env", **env))
    return run(*result.argv, env=env | result.pins, **options)


def test_a_generator_gets_one_locale(german):
    argv = ("sh", "-c", "printf 'a\\nB\\n' | sort; /usr/bin/printf '%.1f\\n' 1; date -d @0 +%A; locale charmap")
    assert run(*argv, env=german).output == "a\nB\n1,0\nDonnerstag\nISO-8859-1\n"
    for env in (german, {"LC_ALL": "C"}, {"LANG": "xx_XX", "LC_TIME": "yy", "TZ": "AAA+9"}):
        assert pinned(*argv, env=env).output == "B\na\n1.0\nThursday\nUTF-8\n"


def test_diagnostics_keep_their_language_quotes_and_colours(german, tmp_path):
    (tmp_path / "a.c").write_text("int f(void) { return x; }")
    argv = ("gcc", "-fdiagnostics-color", "-c", "a.c")
    settings = [german, {"LC_ALL": "C", "LANGUAGE": "de"}, {"LC_ALL": "C.UTF-8"}, {"GCC_COLORS": "error=35"}]
    plain = [run(*argv, cwd=tmp_path, env=env).stderr for env in settings]
    assert "Fehler" in plain[0]
    assert len(set(plain)) == len(settings)
    assert [pinned(*argv, cwd=tmp_path, env=env).stderr for env in settings] == plain


def test_what_the_build_itself_sets_is_not_pinned():
    caller = {"INKDRY_NORMALIZE": "env", "TZ": "AAA+9", "PYTHONHASHSEED": "5"}
    pins = Normalizer(ROOTS).apply(["gen"], "/b", caller | {"LC_ALL": "C", "TZ": "BBB+1"}, caller).pins
    assert pins["PYTHONHASHSEED"] == "0"
    assert not {"LC_ALL", "TZ"} & set(pins)


def test_what_the_build_sets_wins_when_it_equals_the_callers():
    caller = {"INKDRY_NORMALIZE": "env", "TZ": "AAA+9"}
    outer = Normalizer(ROOTS).apply(["make"], "/b", caller, caller).pins
    assert outer["TZ"] == "UTC"
    assert "TZ" not in Normalizer(ROOTS).apply(["gen"], "/b", caller, caller, assigned={"TZ"}).pins
    nested = {name: value for name, value in (outer | caller).items() if value}
    assert "TZ" not in Normalizer(ROOTS).apply(["gen"], "/b", nested, caller).pins


def test_only_allowed_values_are_recorded():
    env = {"TZ": "x", "MAKEFLAGS": "-- T=s", "CCACHE_REMOTE_STORAGE": "s", "LC_SECRET": "s", "INKDRY_TOKEN": "s"}
    assert recorded(env) == ({"TZ": "x"}, ("CCACHE_REMOTE_STORAGE", "INKDRY_TOKEN", "LC_SECRET", "MAKEFLAGS"))


def test_users_extend_and_narrow_the_list():
    env = dict.fromkeys(("MY_MODE", "MY_TOKEN", "MY_KEY", "USER"), "x") | {"INKDRY_ENV": "MY_*, MY_KEY -USER"}
    assert recorded(env)[1] == ("MY_TOKEN", "USER")


def test_makes_assignments_follow_the_same_list():
    argv = ["make", "-j8", "--output-sync=line", "T=s", "U:=s", "TZ=x", "V=1", "all"]
    expected = ("make", "-j8", "--output-sync=line", "T=...", "U:=...", "TZ=x", "V=1", "all")
    assert without_secrets(argv, {"INKDRY_ENV": "V"}) == expected


def test_user_roots(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    env = {"INKDRY_ROOTS": "SDK=~/link/: llvm = /o:pt/l v,SOURCE=/top:", "HOME": str(tmp_path)}
    roots = with_user_roots(ROOTS, env)
    assert roots.directories == {"SOURCE": "/top", "BUILD": "/b", "SDK": f"{tmp_path}/real", "LLVM": "/o:pt/l v"}
    assert roots.aliases == {f"{tmp_path}/link": "SDK"}


@pytest.mark.parametrize("setting", ["/opt/sdk", "SDK=", "SDK=relative", "SDK=/", "1=/a", "A=/a:A=/b"])
def test_bad_roots_are_named(setting):
    with pytest.raises(UserError, match="INKDRY_ROOTS"):
        with_user_roots(ROOTS, {"INKDRY_ROOTS": setting})
