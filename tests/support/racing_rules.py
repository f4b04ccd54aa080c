"""Small builds that are written once, as a table of rules, and run by Ninja or by Make."""

import os
import shutil
import time

from tests.support.plans import TICK
from tests.support.project import inkdry, remove, run
from tests.support.versions import versions

NINJAS, MAKES = versions("ninja"), versions("make")


def tool_id(program):
    return os.path.basename(program) + "-newer" * os.path.isabs(program)


class Rules:
    """`rules` maps `OUTPUT: INPUTS | ORDER-ONLY INPUTS` to a shell command. A name in `phony` makes no file."""

    def __init__(self, directory, tool, rules, *, sources=None, phony=(), extra="", goals=None):
        self.directory, self.tool = directory / "tree", tool
        self.is_ninja = os.path.basename(tool) == "ninja"
        self.directory.mkdir()
        for name, text in (sources or {}).items():
            self.write(name, text)
        heads = {head: [part.strip() for part in head.partition(":")[::2]] for head in rules}
        goals = goals or " ".join(output for output, _ in heads.values())
        text = "rule r\n  command = $c\n" if self.is_ninja else f".PHONY: all {' '.join(phony)}\nall: {goals}\n"
        for head, (output, inputs) in heads.items():
            command = rules[head].replace("$", "$$")
            if self.is_ninja:
                text += f"build {output}: r {inputs.replace('|', '||')}\n  c = {command}\n"
            else:
                text += f"{output}: {inputs}\n\t@{command}\n"
        text += f"{extra}\n" + f"default {goals}\n" * self.is_ninja
        self.write("build.ninja" if self.is_ninja else "Makefile", text)

    def write(self, name, text):
        time.sleep(TICK)
        (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
        (self.directory / name).write_text(text)

    def __getitem__(self, name):
        """The words of a file, or None if it is missing."""
        path = self.directory / name
        return " ".join(path.read_text().split()) if path.exists() else None

    def plain(self, *arguments):
        """Builds a copy without inkdry. The result's `files` are those of the copy."""
        copy = object.__new__(Rules)
        copy.directory = self.directory.with_name("plain")
        remove(copy.directory)
        shutil.copytree(self.directory, copy.directory, symlinks=True)
        result = run(self.tool, *arguments, cwd=copy.directory, timeout=120)
        result.files = copy
        return result

    def build(self, *arguments, check=True, **options):
        return inkdry("run", "--", self.tool, *arguments, cwd=self.directory, check=check, timeout=200, **options)

    def is_up_to_date(self):
        if self.is_ninja:
            return "no work to do" in run(self.tool, "-n", cwd=self.directory).stdout
        return "Nothing to be done" in run(self.tool, "-n", cwd=self.directory).stdout
