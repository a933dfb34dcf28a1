"""The processes that remove unused declarations from preprocessed files."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from queue import LifoQueue
from typing import NamedTuple

from cupola import headers
from cupola.engine.processes import Processes
from cupola.model.settings import Settings

_PROGRAM = (
    "import sys; sys.path.append(sys.argv[1]); from cupola.headers.__main__ import main; main()"
)
# A trimmer's first file costs it several times what later ones do, so there are few of them.
_JOBS_PER_TRIMMER = 4
# This bounds the memory that one holds on to.
_REQUESTS_PER_PROCESS = 24
_BYTES_NEEDED = 500 << 20


class Trimmed(NamedTuple):
    trimmed: bool = False
    """False if the files held too little of torch to gain from it."""
    error: str = ""


class Trimmers:
    def __init__(self, jobs: int, processes: Processes, settings: Settings | None = None) -> None:
        self._settings = settings
        self._processes = processes
        self._idle: LifoQueue[tuple[subprocess.Popen[bytes] | None, int]] = LifoQueue()
        for _ in range(-(-jobs // _JOBS_PER_TRIMMER)):
            self._idle.put((None, 0))

    def trim(self, files: Sequence[str], libraries: Sequence[Path], *, cut_bodies: bool) -> Trimmed:
        request = {"files": files, "libraries": list(map(str, libraries)), "cut_bodies": cut_bodies}
        process, served = self._idle.get()
        try:
            with self._processes.slot(_BYTES_NEEDED):
                process = process or self._start()
                assert process.stdin is not None
                assert process.stdout is not None
                try:
                    process.stdin.write(json.dumps(request).encode() + b"\n")
                    process.stdin.flush()
                    answer = process.stdout.readline()
                except BrokenPipeError:
                    answer = b""
            served += 1
            if answer.startswith(b"{") and served < _REQUESTS_PER_PROCESS:
                return Trimmed(**json.loads(answer))
            rest, _ = process.communicate()
            process, served = None, 0
            if answer.startswith(b"{"):
                return Trimmed(**json.loads(answer))
            return Trimmed(error=f"the trimmer stopped: {(answer + rest)[-200:]!r}")
        finally:
            self._idle.put((process, served))

    def close(self) -> None:
        while not self._idle.empty():
            process, _ = self._idle.get()
            if process:
                process.communicate()

    def _start(self) -> subprocess.Popen[bytes]:
        home = Path(headers.__file__).parents[2]
        argv = (sys.executable, "-I", "-S", "-c", _PROGRAM, str(home))
        return self._processes.start(argv, stdin=subprocess.PIPE)
