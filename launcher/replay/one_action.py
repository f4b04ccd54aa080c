"""Replays one action, and gives the verdict on it."""

from launcher.analysis.diff.contents import contrast
from launcher.analysis.outputs import is_bookkeeping
from launcher.replay import environment
from launcher.replay.execute.compare import RunResult
from launcher.replay.execute.runner import Runner
from launcher.replay.execute.worker import Worker
from launcher.replay.inputs import verify
from launcher.replay.inputs.packed_tools import add_packed_tools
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
        self._outcome = ActionResult(action=self._action.id, recorded_exit=self._action.exit)

    def replay(self, vary: bool, keep: bool, keep_identical: bool) -> ActionResult:
        outcome, self._runner.keeps_contents = self._outcome, vary
        try:
            control = self._control(vary, keep and not vary)
            if (
                control
                and keep
                and (keep_identical or control.exit or outcome.verdict not in ("identical", "accepted"))
            ):
                last = self._runner.run(Conditions(), keep=True) if vary else control
                outcome.kept = write_script(self._runner.directory, last.invocations, self._session.confined)
        except (OSError, ValueError, OverflowError) as error:  # the log's paths, sizes and words are a stranger's
            outcome.verdict = "unchecked"
            outcome.doubts.append(Doubt("cannot run", message=str(error)))
        if not outcome.kept:
            self._runner.clear()
        return outcome

    def _control(self, vary: bool, keep: bool) -> RunResult | None:
        outcome, needs, session = self._outcome, self._needs, self._session
        add_packed_tools(needs, session)
        outcome.doubts = verify.machine_doubts(needs, session, thorough=False)
        if blocking := verify.obstacles(needs, session):
            outcome.doubts[:0] = blocking
            return None
        control = self._runner.run_as_recorded(Conditions(), keep)
        outcome.ran, outcome.exit = True, control.exit
        outcome.printed = control.printed if control.exit else ""
        same = control.exit == self._action.exit and not control.unlike_record
        if not same:
            outcome.doubts = verify.machine_doubts(needs, session, thorough=True)
            outcome.doubts += verify.newcomers(self._action, session) + verify.blocked(control)
            if session.bubblewrap and control.exit == 1 and control.printed.startswith("bwrap: "):
                outcome.doubts.append(Doubt("cannot run", message=control.printed.partition("\n")[0]))
            self._note_differences(None, control, control.unlike_record)
        if vary and (self._action.exit or control.exit):
            outcome.not_run = dict.fromkeys(EXPERIMENTS, "the command fails as it is")
        elif vary and (same or not outcome.doubts):
            self._search(control)
        if not (outcome.causes or outcome.accepted):
            self._decide(control, same)
        if outcome.causes == ["unknown"] and not same:
            outcome.unset = environment.lacking(self._action.command, self._runner.texts())
        return control

    def _decide(self, control: RunResult, same: bool) -> None:
        outcome = self._outcome
        if not same:
            outcome.doubts += verify.lesser_doubts(self._needs, self._session)
            outcome.doubts += verify.moving_doubts(self._needs, control, outcome.outputs)
            if not outcome.doubts and "unknown" in self._ignored:
                outcome.verdict, outcome.accepted = "accepted", ["unknown"]
            elif not outcome.doubts:
                outcome.verdict, outcome.causes = "divergent", ["unknown"]
        elif unknown := tuple(path for path, version in self._runner.results.items() if version.sha256 is None):
            outcome.doubts.append(Doubt("unknown output", unknown))
        else:
            outcome.verdict = "identical"

    def _search(self, control: RunResult) -> None:
        outcome, action = self._outcome, self._action
        if action.kind in ("compile", "link", "archive") and not self._session.maps_paths:
            results = self._runner.results.items()
            outcome.unmapped = any(version.embeds and not is_bookkeeping(action, path) for path, version in results)
        found = CauseSearch(self._runner, control, self._ignored, vary_paths=not outcome.unmapped).run()
        outcome.not_run, outcome.variables = found.not_run, found.variables
        outcome.causes = [cause for cause in found.causes if cause not in self._ignored]
        outcome.accepted = [cause for cause in found.causes if cause in self._ignored]
        if found.causes:
            outcome.verdict, outcome.outputs, outcome.contrasts = "divergent" if outcome.causes else "accepted", [], {}
            for base, varied in found.witnesses:
                self._note_differences(base, varied, varied.unlike(base))

    def _note_differences(self, base: RunResult | None, run: RunResult, paths: list[str]) -> None:
        """Note how some outputs of a run differ from those of `base`, or with None from the record."""
        outcome = self._outcome
        for path in [path for path in paths if not is_bookkeeping(self._action, path)] or paths:
            if path not in outcome.outputs:
                outcome.outputs.append(path)
                first, second = self._runner.content(base, path), self._runner.content(run, path)
                if first is not None and second is not None:
                    roots = base.layout.roots if base else self._session.recording.roots
                    outcome.contrasts[path] = contrast(first, second, roots, run.layout.roots, self._session.secrets)
