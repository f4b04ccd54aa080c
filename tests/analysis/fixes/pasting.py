"""Builds a faulty project, and does with a printed fix what a user would."""

from launcher.log.load import load
from tests.analysis.fixes.races import CONFIGURE, SOURCES
from tests.support.findings import REPORT_ONLY, checked
from tests.support.project import inkdry, remove, run


class Built:
    """One of the `RACES`, configured in a project's directories."""

    def __init__(self, project, race):
        self.project, self.race = project, race
        project.write(SOURCES | race.files)
        self.directory = project.binary if race.setup else project.source
        self.directory.mkdir(exist_ok=True)
        if "Makefile.am" in race.files:
            project.write({"configure.ac": race.files.get("configure.ac", CONFIGURE)})
            run("autoreconf", "-i", cwd=project.source, check=True)
        self._configure()

    def _configure(self):
        run("sh", "-c", self.race.setup or ":", cwd=self.directory, check=True)
        self.tool = ["ninja" if (self.directory / "build.ninja").exists() else "make", *self.race.options]
        self._configured = set(self.directory.rglob("*"))

    def clean(self):
        """Delete all that the builds have made."""
        remove(*set(self.directory.rglob("*")) - self._configured)
        for depfile in self.directory.glob(".deps/*"):
            depfile.write_text("")
        return self

    def paste(self, finding):
        paste(finding, self.directory)
        self.clean()._configure()

    def plain(self, *words):
        return run(*self.tool, *words, cwd=self.directory)

    def findings(self):
        """Those of a clean build that the guard only watches."""
        self.clean()
        keep_going = "-k0" if self.tool[0] == "ninja" else "-k"
        env = REPORT_ONLY | ({"INKDRY_ROOTS": f"SOURCE={self.project.source}"} if self.race.setup else {})
        inkdry("run", "--", *self.tool, "-j1", keep_going, cwd=self.directory, env=env)
        return checked(self.directory).findings

    def faults(self):
        return [finding for finding in self.findings() if finding.severity != "note"]

    def printed(self):
        return run(self.directory / self.race.program, check=True).stdout


def paste(finding, directory):
    """Put the lines that `check` prints where its advice says."""
    roots = load(str(directory)).roots
    assert "\n".join(edit.code for edit in finding.edits if edit.code).split("\n") == finding.code_lines()
    for edit in finding.edits:
        with open(roots.expand(edit.file), "r+") as file:
            text = file.read()
            assert edit.file.rpartition("/")[2] in finding.words()
            assert text.count(edit.replaces) == 1 or not edit.replaces
            file.seek(0)
            file.truncate()
            lines = text.split("\n")
            lines.insert(edit.line - 1 if edit.line else len(lines), f"{edit.code}\n")
            file.write(text.replace(edit.replaces, edit.code) if edit.replaces else "\n".join(lines))
