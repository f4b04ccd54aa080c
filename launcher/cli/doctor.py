"""`inkdry doctor`."""

from launcher.cli.base import Subcommand, format_switch
from launcher.report.json import print_json
from launcher.report.text import printable
from launcher.setup.doctor import Diagnosis, examine_build, examine_machine

_MOST_LISTED = 20


class DoctorCommand(Subcommand):
    """Say what works on this machine, and what to do about the rest.

    Given a build directory, also say which of its rules are not wrapped. The exit status is 1 if
    builds would run unchecked.
    """

    EXAMPLES = ("inkdry doctor", "inkdry doctor build")

    format = format_switch()

    def main(self, build: str = "") -> int:
        of_build = list(examine_build(build)) if build else []
        diagnoses = [*examine_machine(), *of_build]
        if self.format == "json":
            print_json({"diagnoses": diagnoses})
        else:
            for diagnosis in diagnoses:
                _print(diagnosis)
        return int(any(diagnosis.state == "broken" for diagnosis in diagnoses))


def _print(diagnosis: Diagnosis) -> None:
    print(f"{diagnosis.state:8} {diagnosis.subject:12} {printable(diagnosis.detail)}")
    lines = [f"  {item}" for item in diagnosis.items]
    if len(lines) > _MOST_LISTED:
        lines[_MOST_LISTED:] = [f"  and {len(lines) - _MOST_LISTED} more: see --format json"]
    for line in filter(None, (*lines, diagnosis.remedy)):
        print(f"{'':22}{printable(line)}")
