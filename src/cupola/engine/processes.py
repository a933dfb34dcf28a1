"""Runs compilers within one job limit, so that none of them outlives the build."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

# The watchdog leads the compilers' process group. However the build ends, even by SIGKILL, the
# pipe closes; it then ends the group, sparing itself, and removes the scratch folder.
_WATCHDOG = (
    'trap "" TERM INT HUP; read -r _; kill -s TERM 0; rm -rf "$0" || { sleep 1; rm -rf "$0"; }'
)
# The plan has already merged these into nvcc's arguments.
_CONSUMED = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN")


class StoppedError(Exception):
    """The build was stopped before this command could finish."""


class Outcome(NamedTuple):
    status: int
    output: str


class Processes:
    def __init__(self, jobs: int, cwd: Path, environ: Mapping[str, str]) -> None:
        # nvcc pastes the names of its temporary files into shell commands.
        plain = re.fullmatch(r"[\w/.-]+", tempfile.gettempdir())
        self.scratch = Path(tempfile.mkdtemp(prefix="cupola-", dir=None if plain else "/tmp"))
        self._cwd = cwd
        self._environ = {name: value for name, value in environ.items() if name not in _CONSUMED}
        self._environ["TMPDIR"] = str(self.scratch)
        self._slots = threading.Semaphore(jobs)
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

    def run(self, argv: Sequence[str], variables: Mapping[str, str] | None = None) -> Outcome:
        with self.slot():
            try:
                process = self.start(argv, variables)
            except OSError as error:
                return Outcome(127, f"error: cannot run {argv[0]}: {error.strerror}\n")
            output, _ = process.communicate()
        return Outcome(process.returncode, os.fsdecode(output))

    @contextmanager
    def slot(self) -> Iterator[None]:
        """One share of the job limit."""
        with self._slots:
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
