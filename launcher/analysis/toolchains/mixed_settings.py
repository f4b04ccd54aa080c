"""Finds objects of one link that read the same header with different values of a macro or flag."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, combinations

from msgspec.structs import replace

from launcher.abi import settings
from launcher.abi.file_kinds import is_source
from launcher.abi.settings import Setting
from launcher.analysis.findings import Finding
from launcher.analysis.toolchains.links import LinkPart, Links, name_of
from launcher.analysis.wording import short, some
from launcher.log.records import Action, Version


@dataclass(eq=False)
class _View:
    """How one compile saw a setting."""

    unit: Action
    value: str
    origin: str
    users: list[Version]  # the files that it read whose declarations depend on the setting
    library: Version | None  # the header without which the setting means nothing


def disagreements(links: Links) -> Iterator[Finding]:
    commands = [command for action in links.log.actions for command in action.commands]
    extra = {command.env.get(settings.VARIABLE, "") for command in commands}
    table = settings.table(" ".join(sorted(extra)))
    yield from _too_late(table)
    words = set(chain.from_iterable(command.argv for command in commands))
    words.update(chain.from_iterable(command.responses.values() for command in commands))
    mentioned = settings.mentioned(table, " ".join(words))
    for setting in table:
        stated = {
            values[setting.name]
            for fact in links.facts.values()
            for values in (fact.defines, fact.defaults, fact.shows)
            if setting.name in values
        }
        is_open = setting.proof and any(setting.name in fact.conditional for fact in links.facts.values())
        if setting in mentioned or is_open or stated - {setting.default}:
            yield from _Search(links, setting, setting in mentioned).findings()


def _too_late(recorded: Sequence[Setting]) -> Iterator[Finding]:
    """Report the entries of INKDRY_ABI that the check was given and the build was not."""
    known = {setting.name for setting in recorded}
    if late := [one.name for one in settings.table(os.environ.get(settings.VARIABLE, "")) if one.name not in known]:
        yield Finding(
            kind="abi-setting",
            severity="note",
            paths=(),
            message=f"{some(late)} went unchecked: headers are read for {settings.VARIABLE} during the build",
            fix=f"build from clean with {settings.VARIABLE} set",
        )


class _Search:
    def __init__(self, links: Links, setting: Setting, in_commands: bool) -> None:
        self._links, self._setting, self._in_commands = links, setting, in_commands
        self._views: dict[str, _View | None] = {}
        digests = {
            digest
            for digest, fact in links.facts.items()
            if setting.name in (*fact.defines, *fact.defaults, *fact.conditional, *fact.uses)
        }
        endings = tuple(filter(None, (setting.reads, setting.proof)))
        self._relevant = {
            version for version in links.versions if version.sha256 in digests or version.path.endswith(endings)
        }

    def findings(self) -> Iterator[Finding]:
        """Yield one finding for each pair of sides, however many links have both."""
        found: dict[str, tuple[Finding, list[str]]] = {}
        for link in self._links.actions:
            parts = self._links.leaves(link)
            by_value: dict[str, list[_View]] = {}
            for view in filter(None, (self._view(part.unit) for part in parts if part.unit)):
                by_value.setdefault(view.value, []).append(view)
            between = (
                self._between(by_value[one], by_value[other]) for one, other in combinations(sorted(by_value), 2)
            )
            against = (self._against(part, by_value) for part in parts if part.prebuilt)
            for finding in filter(None, (*between, *against)):
                found.setdefault(finding.key, (finding, []))[1].append(link.id)
        for finding, ids in found.values():
            evidence = (*finding.evidence, f"they meet in {some(ids)}")
            yield replace(finding, evidence=evidence, readers=tuple(ids))

    def _view(self, unit: Action) -> _View | None:
        if unit.id not in self._views:
            self._views[unit.id] = self._look(unit)
        return self._views[unit.id]

    def _look(self, unit: Action) -> _View | None:
        """How a compile saw the setting. None if it does not matter there, or only a preprocessor could tell."""
        setting, fact = self._setting, self._links.fact
        read = sorted(self._relevant.intersection(self._links.reads(unit)), key=lambda version: version.path)
        library = next((one for one in read if setting.reads and one.path.endswith(setting.reads)), None)
        if not read or (setting.reads and not library):
            return None
        choices = self._choices(unit, read)
        if len(choices) != 1:
            return None
        [(value, origin)] = choices.items()
        return _View(unit, value, origin, [one for one in read if setting.name in fact(one).uses], library)

    def _choices(self, unit: Action, read: list[Version]) -> dict[str, str]:
        """Each value that a compile may have had, and where it comes from."""
        setting, name = self._setting, self._setting.name
        facts = {short(version.path): self._links.fact(version) for version in read}
        if defined := {fact.defines[name]: f"set in {path}" for path, fact in facts.items() if name in fact.defines}:
            return defined
        compiles = self._links.compiles(unit) if self._in_commands else []
        if (given := {settings.given(setting, one.argv) for one in compiles}) - {None}:
            return {setting.default if value is None else value: "by its command" for value in given}
        if any(name in fact.conditional for fact in facts.values()):
            is_on = any(path.endswith(setting.proof) for path in facts)
            return {settings.ON if is_on else "": "by the headers that it read"} if setting.proof else {}
        defaults = {fact.defaults[name]: f"set in {path}" for path, fact in facts.items() if name in fact.defaults}
        if own := {value: origin for value, origin in defaults.items() if not origin.endswith(setting.reads or "\0")}:
            return own  # they come before the library's, or would have no point
        return dict.fromkeys(defaults or [setting.default], "by default")

    def _between(self, first: list[_View], second: list[_View]) -> Finding | None:
        readers = {user.sha256: view for view in reversed(first) for user in view.users}
        for view in second:
            if shared := [user for user in view.users if user.sha256 in readers and not is_source(user.path)]:
                return self._warning(readers[shared[0].sha256], view, shared[0])
        # With no header between them, a source may declare the other's function itself.
        declaring = [
            [view for view in side if any(is_source(one.path) for one in view.users)] for side in (first, second)
        ]
        if any(declaring) and (library := first[0].library):
            return self._warning((declaring[0] or first)[0], (declaring[1] or second)[0], library)
        return None

    def _warning(self, one: _View, other: _View, header: Version) -> Finding:
        setting = self._setting
        odd, usual = (other, one) if one.value == setting.default else (one, other)
        objects = [view.unit.outputs[0].path if view.unit.outputs else view.unit.id for view in (odd, usual)]
        targets = sorted({short(name_of(view.unit)) for view in (odd, usual)})
        return Finding(
            kind="abi-setting",
            severity="warning",
            paths=(header.path, *objects),
            message=f"{short(objects[0])} reads {short(header.path)} {setting.spelled(odd.value)}, and "
            f"{short(objects[1])} {setting.spelled(usual.value)}, which changes {setting.changes}",
            fix=f"compile all of {some(targets)} {setting.spelled(odd.value)}, or all {setting.spelled(usual.value)}",
            evidence=tuple(
                f"{short(name)} is compiled {setting.spelled(view.value)}, {view.origin}"
                for name, view in zip(objects, (odd, usual), strict=True)
            ),
            producers=(odd.unit.id, usual.unit.id),
            key=f"{setting.name} in {short(name_of(odd.unit))}",
        )

    def _against(self, part: LinkPart, by_value: dict[str, list[_View]]) -> Finding | None:
        """Symbols do not tell whether a library's interface has the types that change, or only its inside.

        Where the macro's own header leaves the sign, and the code is linked in, both sides did read that header.
        """
        setting, fact = self._setting, self._links.fact(part.version)
        shown = fact.shows.get(setting.name)
        view = next((views[0] for value, views in by_value.items() if value != shown), None)
        if shown is None or view is None:
            return None
        target, library = short(name_of(view.unit)), short(part.name)
        return Finding(
            kind="abi-setting",
            severity="note" if setting.uses or fact.format == "shared" else "warning",
            paths=(part.name,),
            message=f"{library} was compiled {setting.spelled(shown)}, and {target} {setting.spelled(view.value)}, "
            f"which changes {setting.changes}",
            fix=f"compile {target} {setting.spelled(shown)}, unless no such type passes between them",
            evidence=(f"the symbols of {library} show it", f"{short(view.unit.id)} has its value {view.origin}"),
            producers=(view.unit.id,),
            key=f"{setting.name} in {library}",
        )
