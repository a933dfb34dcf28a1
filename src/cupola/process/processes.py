"""Runs compilers within one budget, so that none of them outlives the build."""

from __future__ import annotations

import math
import os
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from cupola.model.steps import Step
from cupola.process.budget import Budget

if sys.platform == "win32":
    from cupola.process.job_objects import Group
else:
    from cupola.process.process_group import Group

# The plan has already merged these into nvcc's arguments.
_CONSUMED = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN")
# For a launcher in CC or CXX: in these modes it would miss a new header that shadows another.
_UNSOUND = ("CCACHE_DIRECT", "CCACHE_DEPEND")
_SOUND = {"CCACHE_NODIRECT": "1", "CCACHE_NODEPEND": "1", "SCCACHE_DIRECT": "false"}
_SIGKILL = 9
_KILLED = (-_SIGKILL, 128 + _SIGKILL)
_OUT_OF_MEMORY = re.compile(
    r"""
    ^(?: \S+:\ fatal\ error:\ Killed\ signal    # g++: fatal error: Killed signal terminated ...
       | \S+:\ error:\ unable\ to\ execute\ command:\ Killed
       | (?:nvcc\ error|collect2:\ fatal\ error:\ ) .*\ signal\ 9\b
       | Killed$ | virtual\ memory\ exh
       | (?:cc1\w*|LLVM\ ERROR|Catastrophic\ error):\ out\ of\ memory
       | .*\ (?:C1002|C1060|LNK1102)\ ?:        # a.cpp(9): fatal error C1060: out of heap space
    )""",
    re.VERBOSE | re.MULTILINE,
)


class StoppedError(Exception):
    """The build was stopped before this command could finish."""


class Outcome(NamedTuple):
    status: int
    output: str
    cpu: float = 0
    memory: float = 0
    """Is the largest process's size in bytes. The kernel counts from this process's own size."""

    @property
    def out_of_memory(self) -> bool:
        return self.status in _KILLED or bool(self.status and _OUT_OF_MEMORY.search(self.output))

    def then(self, other: Outcome) -> Outcome:
        status, output = self.status or other.status, self.output + other.output
        return Outcome(status, output, self.cpu + other.cpu, max(self.memory, other.memory))


class Processes:
    def __init__(
        self,
        budget: Budget,
        cwd: Path,
        environ: Mapping[str, str],
        say: Callable[[str], None],
        encoding: str = sys.getfilesystemencoding(),
    ) -> None:
        """`encoding` is that of the compilers' messages."""
        self._encoding = encoding
        # nvcc pastes the names of its temporary files into shell commands.
        plain = sys.platform == "win32" or re.fullmatch(r"[\w/.-]+", tempfile.gettempdir())
        self.scratch = Path(tempfile.mkdtemp(prefix="cupola-", dir=None if plain else "/tmp"))
        self._cwd = cwd
        left_out = (*_CONSUMED, *_UNSOUND)
        self.environ = {name: value for name, value in environ.items() if name not in left_out}
        self.environ |= _SOUND | dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(self.scratch))
        # Apple's ar has no option for leaving dates out.
        self.environ["ZERO_AR_DATE"] = "1"
        self._budget = budget
        self._say = say
        self._starting = threading.Lock()
        self.stopped = False
        self._group = Group(self.scratch, environ)

    def folder_for(self, step: Step) -> Path:
        """Makes a private folder with the generated files and the links that the command names."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        for name, text in step.scratch_files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(os.fsencode(text))
        for name, path in step.scratch_links:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(path)
        return folder

    def run(
        self,
        argv: Sequence[str],
        variables: Mapping[str, str] | None,
        need: float,
        retry_as: str = "",
        is_wanted: Callable[[], bool] = lambda: True,
    ) -> Outcome:
        """With a name in `retry_as`, a command that runs out of memory is tried again alone.

        A command that is no longer wanted when its turn comes fails without running.
        """
        with self.slot(need):
            outcome = self._run_once(argv, variables) if is_wanted() else Outcome(1, "")
        if not (retry_as and outcome.out_of_memory):
            return outcome
        self._say(f"note: {retry_as} ran out of memory, and is tried again alone")
        with self.slot(math.inf):
            return outcome._replace(status=0, output="").then(self._run_once(argv, variables))

    def _run_once(self, argv: Sequence[str], variables: Mapping[str, str] | None) -> Outcome:
        try:
            process = self.start(argv, variables)
        except OSError as error:
            return Outcome(127, f"error: cannot run {argv[0]}: {error.strerror}\n")
        assert process.stdout is not None
        with process.stdout:
            output = process.stdout.read().decode(self._encoding, "surrogateescape")
        cpu, memory = self._group.wait(process)
        return Outcome(process.returncode, output, cpu, memory)

    @contextmanager
    def slot(self, need: float) -> Iterator[None]:
        """Reserves one job and `need` bytes of memory."""
        with self._budget.share(need):
            yield
        if self.stopped:
            raise StoppedError

    def start(
        self,
        argv: Sequence[str],
        variables: Mapping[str, str] | None = None,
        stdin: int = subprocess.DEVNULL,
    ) -> subprocess.Popen[bytes]:
        return self.start_with(argv, {**self.environ, **(variables or {})}, self._cwd, stdin)

    def start_with(
        self,
        argv: Sequence[str],
        environ: Mapping[str, str],
        cwd: Path,
        stdin: int = subprocess.DEVNULL,
    ) -> subprocess.Popen[bytes]:
        """Starts a process whose whole environment is `environ`."""
        with self._starting:
            if self.stopped:
                raise StoppedError
            return self._group.start(
                argv,
                environ,
                cwd=cwd,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )

    def stop(self) -> None:
        with self._starting:
            self.stopped = True
        self._group.end()
