"""Runs compilers within one budget, so that none of them outlives the build."""

from __future__ import annotations

import math
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from cupola.engine.budget import Budget

# The watchdog leads the compilers' process group. However the build ends, even by SIGKILL, the
# pipe closes; it then ends the group, sparing itself, and removes the scratch folder.
_WATCHDOG = (
    'trap "" TERM INT HUP; read -r _; kill -s TERM 0; rm -rf "$0" || { sleep 1; rm -rf "$0"; }'
)
# The plan has already merged these into nvcc's arguments.
_CONSUMED = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN")
_KILLED = (-signal.SIGKILL, 128 + signal.SIGKILL)
_OUT_OF_MEMORY = re.compile(
    r"(?m)^(?:\S+: fatal error: Killed signal|nvcc error.* signal 9\b|Killed$|virtual memory exh"
    r"|\S+: error: unable to execute command: Killed|collect2: fatal error: .* signal 9\b"
    r"|(?:cc1\w*|LLVM ERROR|Catastrophic error): out of memory)"
)


class StoppedError(Exception):
    """The build was stopped before this command could finish."""


class Outcome(NamedTuple):
    status: int
    output: str
    cpu: float = 0
    memory: float = 0
    """Bytes, of the largest process. The kernel starts the count at this process's own size."""

    @property
    def out_of_memory(self) -> bool:
        return self.status in _KILLED or bool(self.status and _OUT_OF_MEMORY.search(self.output))

    def then(self, other: Outcome) -> Outcome:
        status, output = self.status or other.status, self.output + other.output
        return Outcome(status, output, self.cpu + other.cpu, max(self.memory, other.memory))


class Processes:
    def __init__(
        self, budget: Budget, cwd: Path, environ: Mapping[str, str], say: Callable[[str], None]
    ) -> None:
        # nvcc pastes the names of its temporary files into shell commands.
        plain = re.fullmatch(r"[\w/.-]+", tempfile.gettempdir())
        self.scratch = Path(tempfile.mkdtemp(prefix="cupola-", dir=None if plain else "/tmp"))
        self._cwd = cwd
        self._environ = {name: value for name, value in environ.items() if name not in _CONSUMED}
        self._environ["TMPDIR"] = str(self.scratch)
        self._budget = budget
        self._say = say
        self._starting = threading.Lock()
        self._stopped = False
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, self.scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": environ.get("PATH", "") + os.pathsep + os.defpath},
            **_in_group(0),
        )

    def run(
        self,
        argv: Sequence[str],
        variables: Mapping[str, str] | None,
        need: float,
        retry_as: str = "",
    ) -> Outcome:
        """With a name in `retry_as`, a command that runs out of memory is tried again alone."""
        outcome = self._run_once(argv, variables, need)
        if not (retry_as and outcome.out_of_memory):
            return outcome
        self._say(f"note: {retry_as} ran out of memory, and is tried again alone")
        return outcome._replace(status=0, output="").then(self._run_once(argv, variables, math.inf))

    def _run_once(
        self, argv: Sequence[str], variables: Mapping[str, str] | None, need: float
    ) -> Outcome:
        with self.slot(need):
            try:
                process = self.start(argv, variables)
            except OSError as error:
                return Outcome(127, f"error: cannot run {argv[0]}: {error.strerror}\n")
            assert process.stdout is not None
            with process.stdout:
                output = os.fsdecode(process.stdout.read())
            _, status, used = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        cpu = used.ru_utime + used.ru_stime
        return Outcome(process.returncode, output, cpu, used.ru_maxrss * 1024)

    @contextmanager
    def slot(self, need: float) -> Iterator[None]:
        """One job, and this much memory."""
        with self._budget.share(need):
            yield
        if self._stopped:
            raise StoppedError

    def start(
        self,
        argv: Sequence[str],
        variables: Mapping[str, str] | None = None,
        stdin: int = subprocess.DEVNULL,
    ) -> subprocess.Popen[bytes]:
        with self._starting:
            if self._stopped:
                raise StoppedError
            return subprocess.Popen(
                argv,
                cwd=self._cwd,
                env={**self._environ, **(variables or {})},
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                **_in_group(self._watchdog.pid),
            )

    def stop(self) -> None:
        with self._starting:
            self._stopped = True
        assert self._watchdog.stdin is not None
        with suppress(OSError):
            self._watchdog.stdin.close()
        self._watchdog.wait()


def _in_group(leader: int) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        return {"process_group": leader}
    return {"preexec_fn": partial(os.setpgid, 0, leader)}
