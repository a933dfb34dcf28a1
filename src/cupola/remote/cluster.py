"""Holds what sccache and distcc share: they run stages of compiles, and may stop doing so."""

from __future__ import annotations

import enum
import os
import subprocess
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

from cupola.model.steps import Step
from cupola.model.text import shorten
from cupola.process.processes import Outcome, Processes
from cupola.remote.launchers import Installed
from cupola.remote.stages import RemoteStage

PATIENCE_SECONDS = 10
"""This is how long to wait for an answer that takes no work."""


class Place(enum.Enum):
    LOCAL = enum.auto()
    CACHE = enum.auto()
    REMOTE = enum.auto()


class UnusableError(Exception):
    """Its text says why the rest of the build does without the launcher."""


class Cluster(ABC):
    takes_gpu_code = False

    def __init__(self, program: Installed, processes: Processes, say: Callable[[str], None]):
        self.name = program.name
        self.slots = 0
        """How many stages other machines can run at once, as far as is known."""
        self._program = program.path
        self._processes = processes
        self._kept: list[subprocess.Popen[bytes]] = []
        self._say = say
        self._said: set[str] = set()
        self._saying = threading.Lock()
        self._connecting = threading.Lock()
        self._free: threading.Semaphore | None = None
        self._is_connected = self._is_lost = False

    def is_usable(self) -> bool:
        """Connects when first asked, so that a build with nothing to compile does not."""
        with self._connecting:
            if not self._is_connected:
                try:
                    self.slots = self._connect()
                except UnusableError as error:
                    self._give_up(error)
                self._free = threading.Semaphore(self.slots) if self.slots else None
                self._is_connected = True
        return not self._is_lost

    def run(
        self, step: Step, stage: RemoteStage, variables: Mapping[str, str], key: str, need: float
    ) -> tuple[Outcome, Place]:
        """`key` changes with anything that has a say in the result."""
        try:
            with self._free or self._processes.slot(need):
                if not self._is_lost:
                    return self._run(step, stage, variables, key, need)
        except UnusableError as error:
            self._give_up(error)
        return Outcome(1, f"{self.name} is no longer used\n"), Place.LOCAL

    def note_failure(self, step: Step, reason: str) -> None:
        """Records that a remote compile failed although the local retry succeeded."""
        if not self._is_lost:
            self._note("failure", f"could not compile {step.label} elsewhere ({reason})")

    def close(self) -> None:
        """Waits for what it started, once the build's processes have been stopped."""
        for process in self._kept:
            with process:
                process.kill()

    @abstractmethod
    def _connect(self) -> int:
        """Returns the number of slots."""

    @abstractmethod
    def _run(
        self, step: Step, stage: RemoteStage, variables: Mapping[str, str], key: str, need: float
    ) -> tuple[Outcome, Place]: ...

    def _give_up(self, error: UnusableError) -> None:
        self._is_lost, self.slots = True, 0
        self._note("lost", f"is not used ({error})")

    def _note(self, kind: str, text: str, remedy: str = ", so this machine does the work") -> None:
        """Prints the first note of each kind."""
        with self._saying:
            if kind not in self._said and not self._processes.stopped:
                self._said.add(kind)
                self._say(f"note: {self.name} {text}{remedy}")

    def _ask(self, option: str, variables: Mapping[str, str] | None = None) -> str:
        with self._processes.start([self._program, option], variables) as process:
            try:
                output = os.fsdecode(process.communicate(timeout=PATIENCE_SECONDS)[0])
            except subprocess.TimeoutExpired:
                process.kill()
                raise UnusableError(f"no answer came in {PATIENCE_SECONDS} s") from None
        if process.returncode:
            raise UnusableError(last_line(output))
        return output


def last_line(output: str) -> str:
    return shorten("".join(output.strip().splitlines()[-1:]).strip(), 300) or "it gave no reason"
