"""Replays one action, and gives the verdict on it."""

from launcher.analysis.diff.contents import contrast
from launcher.analysis.outputs import is_bookkeeping
from launcher.replay import environment
from launcher.replay.execute.compare import RunResult
from launcher.replay.execute.runner import Runner
from launcher.replay.execute.worker import Worker
from launcher.replay.inputs import verify
from launcher.replay.inputs.required import required_files
from launcher.replay.results import EXPERIMENTS, ActionResult, Doubt, VaryCause
from launcher.replay.session import ReplaySession
from launcher.replay.tree.debug_script import write_script
from launcher.replay.vary.conditions import Conditions
from launcher.replay.vary.search import CauseSearch


class ActionReplay:
    def __init__(self, session: ReplaySession, worker: Worker, index: int, ignored: set[VaryCause]) -> None:
        self._ignored = ignored
        self._session, self._action = session, session.history.actions[index]
        self._needs = required_files(index, session.history, session.disk)
        self._runner = Runner(session, worker, self._needs, f"{session.scratch}/{index}")
        self._result = ActionResult(action=self._action.id, recorded_exit=self._action.exit)

    def replay(self, vary: bool, keep: bool, keep_identical: bool) -> ActionResult:
        result, self._runner.keeps_contents = self._result, vary
        try:
            control = self._control(vary, keep and not vary)
            passed = result.verdict in ("identical", "accepted")
            if control and keep and (keep_identical or control.exit or not passed):
                last = self._runner.run(Conditions(), keep=True) if vary else control
                result.kept = write_script(self._runner.directory, last.specs, self._session.confined)
        except (OSError, ValueError, OverflowError) as error:  # a foreign log may hold any path, size or word
            result.verdict = "unchecked"
            result.doubts.append(Doubt("cannot run", message=str(error)))
        if not result.kept:
            self._runner.clear()
        return result

    def _control(self, vary: bool, keep: bool) -> RunResult | None:
        """Run the action as recorded, and fill in its result. Return that run, or None if it cannot be run."""
        result, needs, session = self._result, self._needs, self._session
        if session.bubblewrap:
            session.system_files.add_packed_tools(needs, session.disk)
        result.doubts = verify.machine_doubts(needs, session, thorough=False)
        if blocking := verify.obstacles(needs, session):
            result.doubts[:0] = blocking
            return None
        control = self._runner.run_as_recorded(Conditions(), keep)
        result.ran, result.exit = True, control.exit
        result.printed = control.printed if control.exit else ""
        same = control.exit == self._action.exit and not control.mismatched
        if not same:
            result.doubts = verify.machine_doubts(needs, session, thorough=True)
            result.doubts += verify.appeared_files(self._action, session) + verify.blocked(control)
            if session.bubblewrap and control.exit == 1 and control.printed.startswith("bwrap: "):
                result.doubts.append(Doubt("cannot run", message=control.printed.partition("\n")[0]))
            self._note_differences(None, control, control.mismatched)
        if vary and (self._action.exit or control.exit):
            result.not_run = dict.fromkeys(EXPERIMENTS, "the command fails as it is")
        elif vary and (same or not result.doubts):
            self._search(control)
        if not (result.causes or result.accepted):
            self._decide(control, same)
        if result.causes == ["unknown"] and not same:
            result.unset = environment.lacking(self._action.command, self._runner.texts())
        return control

    def _decide(self, control: RunResult, same: bool) -> None:
        result = self._result
        if not same:
            result.doubts += verify.lesser_doubts(self._needs, self._session)
            result.doubts += verify.moving_doubts(self._needs, control, result.outputs)
            if not result.doubts and "unknown" in self._ignored:
                result.verdict, result.accepted = "accepted", ["unknown"]
            elif not result.doubts:
                result.verdict, result.causes = "divergent", ["unknown"]
        elif unknown := tuple(path for path, version in self._runner.results.items() if version.sha256 is None):
            result.doubts.append(Doubt("unknown output", unknown))
        else:
            result.verdict = "identical"

    def _search(self, control: RunResult) -> None:
        result, action = self._result, self._action
        if action.kind in ("compile", "link", "archive") and not self._session.maps_paths:
            results = self._runner.results.items()
            result.unmapped = any(version.embeds and not is_bookkeeping(action, path) for path, version in results)
        found = CauseSearch(self._runner, control, self._ignored, vary_paths=not result.unmapped).run()
        result.not_run, result.variables = found.not_run, found.variables
        result.causes = [cause for cause in found.causes if cause not in self._ignored]
        result.accepted = [cause for cause in found.causes if cause in self._ignored]
        if found.causes:
            result.verdict, result.outputs, result.contrasts = "divergent" if result.causes else "accepted", [], {}
            for base, varied in found.differing_runs:
                self._note_differences(base, varied, varied.differences(base))

    def _note_differences(self, base: RunResult | None, run: RunResult, paths: list[str]) -> None:
        """Note how some outputs of a run differ from those of `base`, or with None from the record."""
        result = self._result
        for path in [path for path in paths if not is_bookkeeping(self._action, path)] or paths:
            if path not in result.outputs:
                result.outputs.append(path)
                first, second = self._runner.content(base, path), self._runner.content(run, path)
                if first is not None and second is not None:
                    roots = base.layout.roots if base else self._session.recording.roots
                    result.contrasts[path] = contrast(first, second, roots, run.layout.roots, self._session.secrets)
