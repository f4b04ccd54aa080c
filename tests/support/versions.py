"""The system's build tools, and the newer ones that .ci/run puts into .tools/."""

import os

from tests.support.project import TESTS

NEWER = TESTS.parent / ".tools/bin"


def versions(tool):
    """The programs to run a test with. CI always has both."""
    return [tool, str(NEWER / tool)] if NEWER.exists() or os.environ.get("CI") else [tool]


def label(program):
    return "newer" if str(program).startswith(str(NEWER)) else "system"
