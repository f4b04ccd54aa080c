"""`inkdry why` traces what ran in the last build back to its first causes."""

import json
import os

import pytest

from launcher.analysis.why import why
from launcher.log.load import load
from tests.support.project import inkdry
from tests.support.racing_rules import Rules

RULES = {
    "ops.h: ops.def": "cp ops.def ops.h",
    "types.h: types.def": "cp types.def types.h",
    "main.o: ops.h types.h": "cat ops.h types.h > main.o",
    "app: main.o": "cp main.o app",
    "size: app": "wc -c < app > size",
    "touched: saved": "cp saved touched",
    "deleted:": "echo deleted > deleted",
    "hidden:": "cp extra hidden",
    "unread: trigger": "echo unread > unread",
    "flags:": "echo -O1 > flags",
}


@pytest.mark.parametrize("tool", ["ninja", "make"])
def test_each_rerun_is_traced_to_its_first_cause(tmp_path, tool):
    def roots(name):
        story = why(load(place), name, place)
        return [os.path.basename(path) for path in story.rebuilt_because], list(story.first_causes)

    sources = dict.fromkeys(("ops.def", "types.def", "saved", "extra", "trigger"), "1")
    build = Rules(tmp_path, tool, RULES, sources=sources)
    place = str(build.directory)
    build.build()
    assert roots("app") == (["app"], ["no earlier run is recorded for app"])

    for name, text in {"types.def": "2", "saved": "1", "extra": "2", "trigger": "2"}.items():
        build.write(name, text)
    os.unlink(build.directory / "deleted")
    manifest = build.directory / ("build.ninja" if build.is_ninja else "Makefile")
    manifest.write_text(manifest.read_text().replace("-O1", "-O2"))
    build.build()

    assert roots("app") == (["types.def"], ["types.def changed"])
    assert roots("ops.h") == roots("types.def") == ([], [])
    assert roots("touched") == (["saved"], ["saved got a new time, with the same bytes"])
    assert roots("deleted") == (["deleted"], ["there was no deleted"])
    assert roots("hidden") == (["extra"], ["extra changed"])
    assert roots("unread") == (["trigger"], ["trigger changed"])
    assert roots("flags") == ((["flags"], ["the command changed for flags"]) if build.is_ninja else ([], []))

    text = inkdry("why", place, "app", check=True).stdout
    assert "its rule ran in the last build, because types.def changed\n  app ran because main.o was remade\n" in text
    summary = json.loads(inkdry("why", place, "--format", "json", check=True).stdout)
    (edit,) = (cause for cause in summary["causes"] if cause["text"] == "types.def changed")
    assert (edit["actions"], edit["unchanged"]) == (["types.h", "main.o", "app", "size"], 1)
    assert (summary["actions"], summary["unchanged"]) == (8 + build.is_ninja, 4)
    assert 0 < edit["seconds"] < summary["seconds"]
