"""`inkdry run` on a real autotools project: BFD, from Debian's binutils-source."""

import re
from pathlib import Path

import pytest

from tests.support.guarding import messages
from tests.support.project import inkdry, run


@pytest.mark.timeout(900)
def test_bfd_builds_guarded_and_a_removed_prerequisite_is_healed_and_named(tmp_path):
    (archive,) = Path("/usr/src/binutils").glob("binutils-*.tar.xz")
    unused = [f"--exclude=binutils-*/{name}" for name in ("gas", "ld", "gold", "gprofng", "binutils", "opcodes")]
    (source := tmp_path / "src").mkdir()
    run(
        "tar",
        "xf",
        archive,
        "--strip-components=1",
        "--anchored",
        "--no-wildcards-match-slash",
        *unused,
        cwd=source,
        check=True,
    )
    (build := tmp_path / "build").mkdir()
    run(source / "configure", "--disable-nls", "CFLAGS=-O0", "MAKEINFO=true", cwd=build, check=True)

    result = inkdry("run", "--", "make", "-j8", "all-bfd", "MAKEINFO=true", cwd=build, timeout=800, check=True)
    assert messages(result) == []
    assert re.search(r"inkdry: \d{3} actions, 0 holds, 0 findings", result.stderr), result.stderr[-500:]
    assert "unchecked" not in result.stderr.splitlines()[-1]

    makefile = build / "bfd/Makefile"
    text, removed = re.subn(r"(?m)^(BUILT_SOURCES|BUILD_HFILES) = .*", r"\1 =", makefile.read_text())
    assert removed
    makefile.write_text(
        text.replace("\nelf64-target.h : elfxx-target.h\n", "\nelf64-target.h : elfxx-target.h\n\tsleep 2\n")
    )
    stale = ["elf64-target.h", "elf64-gen.lo", ".deps/elf64-gen.Plo"]

    def forget():
        for name in stale:
            (build / "bfd" / name).unlink(missing_ok=True)
        (build / "bfd" / stale[-1]).write_text("")

    goals = ["make", "-j8", "elf64-target.h", "elf64-gen.lo", "MAKEINFO=true"]
    forget()
    assert run(*goals, cwd=build / "bfd").returncode != 0
    forget()
    inkdry("run", "--", *goals, cwd=build / "bfd", check=True)
    assert "elf64-gen.lo: elf64-target.h" in inkdry("check", build / "bfd").stdout
