"""How the page words times and holds."""

import re

from launcher.log.records import Hold

_ATTEMPTS = {
    "start": "make",
    "read": "read",
    "exec": "run",
    "lookup": "look for",
    "list": "list",
    "write": "write",
}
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
    "reported": "The guard was set only to report.",
}


def duration(seconds: float) -> str:
    """`40 ms`, `2.5 s`, `3 min 20 s`, `5 h 2 min`. `duration` in `text.js` gives the same."""
    if round(seconds * 1000) < 1000:
        return f"{seconds * 1000:.0f} ms"
    if round(seconds, 1) < 60:
        return f"{seconds:.1f} s"
    if round(seconds) < 3600:
        return "{} min {} s".format(*divmod(round(seconds), 60)).removesuffix(" 0 s")
    return "{:,} h {} min".format(*divmod(round(seconds / 60), 60)).removesuffix(" 0 min")


def is_advice(fix: str) -> bool:
    """Whether a fix reads as a sentence, and not as lines to paste into CMake or a makefile."""
    return bool(re.match(r"[a-z]+ [^:,;]*(?:[,;]|$)", fix))


def hold_sentence(hold: Hold, subject: str = "It", file: str = "this file") -> str:
    outcome = _OUTCOMES[hold.outcome].format(time=duration(max(0.0, hold.end - hold.start)))
    return f"{subject} tried to {_ATTEMPTS[hold.access]} {file} {_REASONS[hold.reason]}. {outcome}"
