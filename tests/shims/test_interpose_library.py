"""A program that notes its own reads gives the same result and record as one whose every call is trapped."""

import shutil

import pytest

from launcher.log.load import load
from tests.support.guarding import is_held, launch, until, wait_until
from tests.support.project import LAUNCH, finish, run

SOURCES = {"a.c": '#include <stdio.h>\n#include "a.h"\n', "real/a.h": "int a;\n"}


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_same_record_with_and_without_it(project, tmp_path, compiler):
    """Only the system's own programs get the library, so a copy of one has every call trapped."""
    source = project.write(SOURCES).source
    (source / "include").symlink_to("real")
    (source / "empty").mkdir()
    (copies := tmp_path / "copies").mkdir()
    if compiler == "gcc":
        shutil.copy(run("gcc", "-print-prog-name=cc1").stdout.strip(), copies)
        copied = ["gcc", f"-B{copies}/"]
    else:
        resources = run(compiler, "-print-resource-dir").stdout.strip()
        copied = [shutil.copy(shutil.which(compiler), copies), f"-resource-dir={resources}"]

    def compiled(*program):
        (source / "a.o").unlink(missing_ok=True)
        command = [LAUNCH, *program, "-Iempty", "-Iinclude", "-MD", "-c", "a.c", "-o", "a.o"]
        loaded = run(*command, cwd=source, env={"LD_DEBUG": "libs"}, check=True).stderr
        action = max(load(str(source)).actions, key=lambda one: one.start)
        inputs = {version for version in action.inputs if version.path.endswith((".h", ".c"))}
        missing = {path for path in action.missing if path.endswith(".h") and "copies" not in path}
        links = {name: text for name, text in action.links.items() if name.startswith("${")}
        loads = loaded.count("calling init: /inkdry/libinkdry-interpose")
        return loads, (
            inputs,
            missing,
            links,
            action.outputs[0].sha256,
        )

    (loads, interposed), (fewer_loads, trapped) = compiled(compiler), compiled(*copied)
    assert loads == fewer_loads + 1
    assert interposed == trapped
    assert "${SOURCE}/real/a.h" in {version.path for version in interposed[0]}
    assert "${SOURCE}/empty/a.h" in interposed[1]


def test_compiler_finds_headers_by_the_same_real_paths(project, tmp_path):
    source = project.write(SOURCES).source
    (system := tmp_path / "s").mkdir()
    (system / "a.h").write_text("int a;\n")
    (link := tmp_path / "a-longer-name").symlink_to("s")
    command = ["gcc", "-isystem", f"{tmp_path}/absent", "-isystem", f"{link}/../{link.name}", "-E", "a.c"]
    plain = run(*command, cwd=source, check=True).stdout
    assert f'"{system}/a.h"' in plain
    assert run(LAUNCH, *command, cwd=source, check=True).stdout == plain


def test_program_that_a_compiler_starts_does_not_inherit_it(project):
    """One built with AddressSanitizer aborts if another library is loaded first."""
    wrapper = "#include <unistd.h>\nint main(int count, char **words) { return execvp(words[1], words + 1); }\n"
    source = project.write(SOURCES | {"wrapper.c": wrapper}).source
    run("gcc", "-fsanitize=address", "wrapper.c", "-o", "wrapper", cwd=source, check=True)
    script = "env > env.txt; gcc -wrapper ./wrapper -Ireal -c a.c"
    assert run(LAUNCH, "sh", "-c", script, cwd=source, check=True).output == ""
    assert "libinkdry-interpose" not in (source / "env.txt").read_text()


def test_compiler_inside_a_script_is_held(project, tmp_path):
    source = project.write({"a.c": '#include "a.h"\n'}).source
    writer = launch(f"echo '#error half' > a.h; {until(tmp_path / 'go')}; echo 'int whole;' > a.h", source)
    wait_until((source / "a.h").exists)
    reader = launch("cat a.c > b.c; gcc -E -P b.c", source)
    assert is_held(reader)
    (tmp_path / "go").touch()
    finish(writer, check=True)
    assert finish(reader, check=True).stdout == "int whole;\n"
