"""What each build system calls a rule, and how its files say that one thing needs another."""

from launcher.analysis.fixes.dialects.automake import Automake
from launcher.analysis.fixes.dialects.base import Dialect, MissingEdge
from launcher.analysis.fixes.dialects.cmake import CMake, is_external_step
from launcher.analysis.fixes.dialects.make import Make
from launcher.analysis.fixes.dialects.meson import Meson
from launcher.analysis.fixes.dialects.ninja import Ninja
from launcher.analysis.races.order import PlanInstance, RuleOrder

__all__ = ["Automake", "CMake", "Dialect", "Make", "Meson", "MissingEdge", "dialect", "is_external_step"]


def dialect(order: RuleOrder, build: PlanInstance) -> Dialect:
    """Choose the dialect of the files that users edit. CMake, automake and Meson write the build tool's own."""
    if build.is_cmake:
        return CMake(order, build)
    if build.plan.system == "make":
        return (Automake if any(rule.goal == "all-am" for rule in build.plan.rules) else Make)(order, build)
    return (Meson if build.is_meson else Ninja)(order, build)
