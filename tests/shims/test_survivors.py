"""Children that outlive their command, as the compilers under sccache's server do."""

from tests.support.guarding import wait_until
from tests.support.project import inkdry

# The build's own coordinator, whose id begins the ticket, is stopped until this script has ended.
SCRIPT = """
    exec 2> errors
    coordinator=${INKDRY_ACTION%%.*}
    kill -STOP $coordinator
    (while kill -0 $$ 2>&-; do :; done; kill -CONT $coordinator) &
    (cp Makefile late; : > done) &
    sleep 0.5
"""


def test_a_call_that_awaits_its_grant_as_the_command_ends_goes_on(project):
    source = project.write({"Makefile": "all:\n\tsh script\n", "script": SCRIPT}).source
    inkdry("run", "--", "make", cwd=source, check=True)
    wait_until((source / "done").exists)
    assert ((source / "errors").read_text(), (source / "late").exists()) == ("", True)
