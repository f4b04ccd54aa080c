"""Puts durations and holds into words, for the page."""

from launcher.analysis.wording import ATTEMPTS
from launcher.log.records import Hold

_REASONS = {
    "running": "before its producer had finished",
    "outside": "while a process outside inkdry was writing it",
    "due": "before its producer had started",
    "failed": "after a failed action had written it",
    "in-use": "while another action was using it",
    "copy": "while a copy of its rule was running",
    "unordered": "before anything had made it",
}
_OUTCOMES = {
    "released": "The guard held it for {time}.",
    "warned": "The guard let it go on, with a warning.",
    "refused": "The guard refused it.",
    "reported": "The guard only reported it.",
}
_RAN_EARLY = "The guard held it for {time}, and ran the producer early."


def duration(seconds: float) -> str:
    """`40 ms`, `2.5 s`, `3 min 20 s`, `5 h 2 min`. `duration` in `text.js` gives the same."""
    if round(seconds * 1000) < 1000:
        return f"{seconds * 1000:.0f} ms"
    if round(seconds, 1) < 60:
        return f"{seconds:.1f} s"
    if round(seconds) < 3600:
        return "{} min {} s".format(*divmod(round(seconds), 60)).removesuffix(" 0 s")
    return "{:,} h {} min".format(*divmod(round(seconds / 60), 60)).removesuffix(" 0 min")


def hold_sentence(hold: Hold, subject: str = "It", file: str = "this file", early: bool = False) -> str:
    """Say what an action tried and what the guard did. With `early`, it ran the producer in the action's place."""
    reason = _REASONS[hold.reason]
    if hold.access == "write" and hold.reason == "running":
        reason = "while another action was writing it"
    outcome = _RAN_EARLY if early and hold.outcome == "released" else _OUTCOMES[hold.outcome]
    outcome = outcome.format(time=duration(max(0.0, hold.end - hold.start)))
    return f"{subject} tried to {ATTEMPTS[hold.access]} {file} {reason}. {outcome}"
