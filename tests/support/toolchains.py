"""Small programs linked with code from another compiler or other flags, built through `inkdry run`."""

import textwrap

from tests.support.findings import checked
from tests.support.project import inkdry, run

KINDS = ("abi-setting", "changed-tool", "compiler-branch", "mixed-compilers", "string-abi", "unknown-compiler")


def shell(project, script):
    """Outside the build, as a vendor would."""
    run("sh", "-ec", textwrap.dedent(script), cwd=project.source, check=True)


def make(project, rules, env=None, check=True):
    """Build in the source tree. `rules` gives each target's prerequisites and recipe, and its first is the goal."""
    text = "".join(f"{target}: {needs}\n\t{recipe}\n" for target, (needs, recipe) in rules.items())
    project.write({"Makefile": text})
    project.binary = project.source
    return inkdry("run", "--", "make", "-j2", cwd=project.source, env=env, check=check)


def one_source(compiler, source, libraries):
    return {"app": ("app.o", f"{compiler} app.o {libraries} -o app"), "app.o": (source, f"{compiler} -c $< -o $@")}


def found(project, severity):
    findings = checked(project.binary).findings
    return [finding for finding in findings if finding.kind in KINDS and finding.severity == severity]


def warnings(project):
    return found(project, "warning")


def notes(project):
    return found(project, "note")
