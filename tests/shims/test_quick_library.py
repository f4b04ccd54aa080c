"""A compiler that notes its own reads leaves the same record as one whose every call is trapped."""

import pytest

from launcher.log.load import load
from tests.support.project import LAUNCH, run


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_same_record_with_and_without_it(project, compiler):
    source = project.write({"a.c": '#include <stdio.h>\n#include "a.h"\n', "real/a.h": "int a;\n"}).source
    (source / "include").symlink_to("real")
    (source / "empty").mkdir()

    def compiled(env):
        (source / "a.o").unlink(missing_ok=True)
        command = [LAUNCH, compiler, "-Iempty", "-Iinclude", "-c", "a.c", "-o", "a.o"]
        loaded = run(*command, cwd=source, env=env | {"LD_DEBUG": "files"}, check=True).stderr
        (action,) = load(str(source)).actions
        missing = {path for path in action.missing if path.endswith(".h")}
        return "libinkdry-quick" in loaded, (set(action.inputs), missing, action.links, action.outputs[0].sha256)

    (preloaded, quick), (preloaded_anyway, trapped) = compiled({}), compiled({"LD_PRELOAD": ""})
    assert (preloaded, preloaded_anyway) == (True, False)
    assert quick == trapped
    assert "${SOURCE}/real/a.h" in {version.path for version in quick[0]}
    assert "${SOURCE}/empty/a.h" in quick[1]
