"""`inkdry completion`. The scripts ask it for candidates, so they never fall behind the commands."""

from collections.abc import Sequence

from plumbum import cli

from launcher.cli.base import Subcommand, choices, spelled
from launcher.cli.main import COMMANDS, command
from launcher.errors import UserError

# Each offers file names where inkdry has no candidates.
_SCRIPTS = {
    "bash": """\
_inkdry() {
    mapfile -t COMPREPLY < <(inkdry completion --after -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -o bashdefault -F _inkdry inkdry""",
    "zsh": """\
#compdef inkdry
_inkdry() {
    local -a found
    found=(${(f)"$(inkdry completion --after -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
    if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _inkdry ]]; then _inkdry; else compdef _inkdry inkdry; fi""",
    "fish": """\
function __inkdry_candidates
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -g __inkdry_found (inkdry completion --after -- $words[2..-1] "$current" 2>/dev/null)
    set -q __inkdry_found[1]
end
complete -c inkdry -n __inkdry_candidates -f -a '$__inkdry_found'""",
}


class CompletionCommand(Subcommand):
    """Print the script that completes inkdry's commands, options and values in a shell."""

    USAGE = "|".join(_SCRIPTS)
    EXAMPLES = (
        'eval "$(inkdry completion bash)"',
        'eval "$(inkdry completion zsh)"',
        "inkdry completion fish | source",
    )

    after = cli.Flag("--after", help="For the scripts: print what completes the last of the words that follow `--`")

    def main(self, *words: str) -> None:
        if self.after:
            for candidate in _candidates(words or [""]):
                print(candidate)
        elif len(words) == 1 and words[0] in _SCRIPTS:
            print(_SCRIPTS[words[0]])
        else:
            raise UserError(f"usage: {self.executable} {self.USAGE}")


def _candidates(words: Sequence[str]) -> list[str]:
    *before, current = words
    if before[-1:] == ["="] or current == "=":  # bash splits `--format=json` into three words
        before, current = [word for word in before if word != "="], current.removeprefix("=")
    if not before or before == ["help"]:
        offered = ["--help", "--version"] if current.startswith("-") else list(COMMANDS)
    elif before == ["completion"]:
        offered = list(_SCRIPTS)
    else:
        offered = _offered_by(command(before[0]), before[1:], current)
    return [candidate for candidate in offered if candidate.startswith(current)]


def _offered_by(subcommand: Subcommand, before: Sequence[str], current: str) -> list[str]:
    if subcommand.PASS_THROUGH or "--" in before:
        return []
    switches = {spelled(name): switch for switch in subcommand.switches() for name in switch.names}
    if before and before[-1] in switches and switches[before[-1]].argtype:
        return choices(switches[before[-1]].argtype)
    name, joined, _ = current.partition("=")
    if joined and name in switches:
        return [f"{name}={value}" for value in choices(switches[name].argtype)]
    return list(switches) if current.startswith("-") else []
