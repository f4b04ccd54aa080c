"""The replayer's side of the tracer."""

import marshal
import subprocess
import sys
from pathlib import Path

import launcher
from launcher.replay.execute.processes import Processes, ProcessSpec, ServerProcess, Streams, in_memory, time_limit

_PROGRAM = "import sys; sys.path.append(sys.argv[1]); from launcher.replay.vary.ptrace.server import serve; serve()"
_SERVER = ProcessSpec(
    [sys.executable, "-I", "-S", "-Xutf8", "-c", _PROGRAM, str(Path(launcher.__file__).parents[1])], {}
)


class Tracer:
    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._server: ServerProcess | None = None

    def run(self, spec: ProcessSpec, streams: Streams, settings: dict[str, int]) -> int:
        """Run a command traced. Raises TimeoutError: the tracer is then killed, and the next run starts another."""
        server = self._server = self._server or ServerProcess(self._processes, _SERVER, subprocess.DEVNULL)
        request = marshal.dumps((tuple(spec), settings))
        try:
            with in_memory(request) as file, time_limit(server.process, spec.timeout):
                answer = server.ask(b"\n", [file, *streams])
        except TimeoutError:
            self.close()
            raise
        return answer[0] if answer else self.close()

    def close(self) -> int:
        server, self._server = self._server, None
        return server.end() if server else 0
