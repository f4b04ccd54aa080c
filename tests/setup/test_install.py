"""Installing outside the checkout, and the demo. pip fetches the dependencies, so these tests need its index."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.project import TESTS, inkdry, run

CHECKOUT = TESTS.parent
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


@pytest.fixture
def home(monkeypatch):
    """A home directory for a user who is not root, beside a checkout that they can only read."""
    monkeypatch.setenv("CFLAGS", "-O0")  # each installation compiles the shims
    with tempfile.TemporaryDirectory() as directory:
        top = Path(directory)
        top.chmod(0o755)
        for name in ("launcher", "shims"):
            shutil.copytree(CHECKOUT / name, top / "checkout" / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("install.sh", "pyproject.toml", "README.md"):
            shutil.copy(CHECKOUT / name, top / "checkout")
        (top / "home").mkdir()
        run("chmod", "-R", "a+rX", top, check=True)
        if NOBODY:
            os.chown(top / "home", NOBODY["user"], NOBODY["group"])
        yield top / "home"


def as_user(home, *argv, env=None, **options):
    settings = {
        "HOME": home,
        "PATH": SYSTEM_PATH,
        "XDG_CACHE_HOME": None,
        "XDG_STATE_HOME": None,
        "PYTHONPATH": None,
    } | (env or {})
    return run(*argv, cwd=home, env=settings, **NOBODY, **options)


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def only(directory, *programs):
    """A PATH with just these programs."""
    directory.mkdir(exist_ok=True)
    for program in programs:
        (directory / program).symlink_to(shutil.which(program))
    return directory


def assert_demonstrated(result):
    assert result.returncode == 0, result.output
    plain, guarded, finding = result.stdout.split("$ inkdry cmake")[0], *result.stdout.split("$ inkdry check guarded")
    assert "error" in plain and "The plain build failed" in plain
    assert "cyan magenta yellow black" in guarded
    assert "add_dependencies(app colours)" in finding


@pytest.mark.timeout(400)
def test_install_sh_runs_the_demo_for_a_user_who_is_not_root_and_then_upgrades(home):
    checkout, prefix = home.parent / "checkout", home / "my tools"
    old_python = script(home.parent / "old/python3", "exit 1")
    install = ("../checkout/install.sh", "--prefix", "my tools")
    assert_demonstrated(
        as_user(home, *install, "--demo", env={"PATH": f"{old_python.parent}:{SYSTEM_PATH}"}, timeout=300)
    )
    assert sorted(os.listdir(prefix / "bin")) == ["inkdry", "inkdry-launch"]
    assert "inkdry check" in (prefix / "share/man/man1/inkdry.1").read_text()

    with open(checkout / "launcher/cli/show.py", "a") as source:
        source.write('\nShowCommand.EXAMPLES = ("newer",)\n')
    as_user(home, *install, check=True)
    shutil.rmtree(checkout)
    assert "newer" in as_user(home, prefix / "bin/inkdry", "show", "--help").stdout
    assert as_user(home, prefix / "bin/inkdry-launch", "sh", "-c", "exit 3").returncode == 3


@pytest.mark.exhaustive
def test_the_demo_runs_from_a_wheel_whose_files_uv_has_symlinked(home):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", home, home.parent / "checkout", check=True)
    places = {f"UV_{name}_DIR": home / name.lower() for name in ("CACHE", "TOOL", "TOOL_BIN")}
    options = ("--link-mode", "symlink", "--python", sys.executable, *home.glob("inkdry-*.whl"))
    run("uv", "tool", "install", *options, env=places, check=True)
    assert (home / "tool/inkdry/bin/inkdry-launch").is_symlink()
    assert_demonstrated(run(home / "tool_bin/inkdry", "demo", env={"PATH": SYSTEM_PATH}))


@pytest.mark.timeout(400)
@pytest.mark.exhaustive
def test_the_demo_runs_from_a_pip_install(home):
    checkout, venv, pip = home.parent / "checkout", home.parent / "venv", (sys.executable, "-m", "pip")
    commit = "git init -q && git add . && git -c user.name=test -c user.email=test@localhost commit -qm test"
    run("sh", "-c", commit, cwd=checkout, env={"GIT_CONFIG_GLOBAL": os.devnull}, check=True)
    requirement = f"git+{checkout.as_uri()}"
    run("/usr/bin/python3", "-m", "venv", "--without-pip", venv, umask=0o022, check=True)
    run(*pip, "--python", venv / "bin/python", "install", "--no-compile", requirement, umask=0o022, check=True)
    shutil.rmtree(checkout)
    assert_demonstrated(as_user(home, venv / "bin/inkdry", "demo"))


def test_the_demo_falls_back_to_make_ignores_settings_and_can_keep_its_files(tmp_path):
    tools = only(tmp_path / "bin", "cmake", "make", "cc", "as", "ld", "sh", "sleep", "uname")
    settings = {"PATH": tools, "INKDRY_GUARD": "report", "MAKEFLAGS": "-n"}
    assert_demonstrated(inkdry("demo", "--keep", tmp_path / "my demo", env=settings))
    assert (tmp_path / "my demo/guarded/Makefile").exists() and not (tmp_path / "my demo/plain/app").exists()


def test_the_demo_names_a_missing_tool(tmp_path):
    result = inkdry("demo", env={"PATH": only(tmp_path / "bin", "make")})
    assert (result.returncode, result.output) == (2, "inkdry: the demo needs cmake: install the package `cmake`\n")


@pytest.mark.parametrize(
    ("user_id", "expected"),
    [
        (1000, "install.sh: system packages are missing; run this first: sudo apt-get install PACKAGES"),
        (0, "pretending to install -q -y PACKAGES"),
    ],
)
def test_missing_packages_are_named_or_as_root_installed(tmp_path, user_id, expected):
    tools = only(tmp_path / "bin", "uname", "dirname", "readlink")
    script(tools / "id", f"echo {user_id}")
    script(tools / "apt-get", 'echo pretending to "$@"')
    python = script(tmp_path / "python", f'case "$*" in *ensurepip*) exit 1;; esac; exec "{sys.executable}" "$@"')
    settings = {"PATH": tools, "PYTHON": python, "CC": None}
    result = run(CHECKOUT / "install.sh", "--demo", f"--prefix={tmp_path}/prefix", env=settings)
    packages = f"python3.{sys.version_info.minor}-venv gcc libc6-dev cmake ninja-build"
    assert expected.replace("PACKAGES", packages) in result.output.splitlines()
    assert result.returncode == 1 and not (tmp_path / "prefix").exists()


@pytest.mark.parametrize(
    ("arguments", "env", "status", "message"),
    [
        (["--prefix"], {}, 2, "--prefix needs a directory"),
        (["--force"], {}, 2, "unknown argument --force; see install.sh --help"),
        (["--prefix", "/dev/null"], {}, 1, "cannot write to /dev/null/bin; choose another place with --prefix"),
        ([], {"PYTHON": "false"}, 1, "PYTHON=false is not Python 3.11 or newer"),
        ([], {"CC": "false"}, 1, "CC=false cannot compile C with the headers of the C library and of Linux"),
    ],
)
def test_install_sh_says_what_is_wrong_in_one_line(tmp_path, arguments, env, status, message):
    result = run(CHECKOUT / "install.sh", *arguments, env={"HOME": tmp_path} | env)
    assert (result.returncode, result.output) == (status, f"install.sh: {message}\n")
    assert not os.listdir(tmp_path)
