"""Runs every analysis of toolchains."""

from collections.abc import Iterator

from launcher.analysis.findings import Finding
from launcher.analysis.toolchains.changed_tools import changed_tools
from launcher.analysis.toolchains.links import Links
from launcher.analysis.toolchains.mixed_compilers import mixed_compilers
from launcher.analysis.toolchains.mixed_settings import disagreements
from launcher.analysis.toolchains.prebuilt_libraries import string_abi_failures, unknown_compilers
from launcher.log.records import Log


def toolchains(log: Log) -> Iterator[Finding]:
    links = Links(log)
    for analysis in (mixed_compilers, disagreements, string_abi_failures, changed_tools, unknown_compilers):
        yield from analysis(links)
