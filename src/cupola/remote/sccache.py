"""Runs stages through sccache, with sccache-dist as its cluster.

The user's daemon would outlive the build with its variables, keep compilers running after a
Ctrl-C, and mix other builds' counts with this one's. So each build has a server of its own, in its
process group, with the user's configuration. That server's log tells where each stage ran.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from itertools import count

from cupola.model.settings import COMPILERS_VARIABLES
from cupola.model.steps import Step
from cupola.process.processes import Outcome, Processes
from cupola.remote.cluster import PATIENCE_SECONDS, Cluster, Place, UnusableError, last_line
from cupola.remote.launchers import Installed
from cupola.remote.stages import RemoteStage

_EVENT = re.compile(r"\] \[(stage\d+)\.\w+\]: (.*)")
_FELL_BACK = "Could not perform distributed compile, falling back to local: "
_PLACES = {
    "Cache hit": Place.CACHE,
    "Attempting distributed": Place.REMOTE,
    "Compiling locally": Place.LOCAL,
    _FELL_BACK: Place.LOCAL,
}
# A client's variables all travel to the build server, so the user's secrets are left out.
_PASSED_ON = re.compile(
    r"PATH|LD_LIBRARY_PATH|HOME|XDG_CONFIG_HOME|LANG|LC_\w+|SCCACHE_(?:CONF|RECACHE|NO_CACHE)"
)
_BUSTER = "SCCACHE_C_CUSTOM_CACHE_BUSTER"
_POLL_SECONDS = 0.25
_CHECK_SECONDS = 3


class Sccache(Cluster):
    takes_gpu_code = True

    def __init__(self, program: Installed, processes: Processes, say: Callable[[str], None]):
        super().__init__(program, processes, say)
        self._socket = processes.scratch / "sccache"
        self._log = processes.scratch / "sccache.log"
        # A client that finds no server starts one, which must not leave the process group.
        self._address = {"SCCACHE_SERVER_UDS": str(self._socket), "SCCACHE_NO_DAEMON": "1"}
        self._numbers = count()
        self._events: dict[str, list[str]] = {}
        self._log_read = 0
        self._reading = threading.Lock()
        self._checking = threading.Lock()
        self._checked = 0.0

    def _connect(self) -> int:
        self._log.touch()
        own = {
            "SCCACHE_START_SERVER": "1",
            "SCCACHE_IDLE_TIMEOUT": "0",
            "SCCACHE_ERROR_LOG": str(self._log),
            "SCCACHE_LOG": "sccache::compiler::compiler=debug",
        }
        self._server = self._processes.start([self._program], self._address | own)
        self._kept.append(self._server)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self._socket.exists():
            self._check_server()
            if time.monotonic() > deadline:
                raise UnusableError(
                    f"its scheduler or storage gave no answer in {PATIENCE_SECONDS} s"
                )
            time.sleep(0.01)
        return self._cores()

    def _check_server(self) -> None:
        if self._server.poll() is not None:
            assert self._server.stdout is not None
            said = os.fsdecode(self._server.stdout.read() + self._log.read_bytes())
            errors = re.findall(r"(?m)^sccache: error: (.*)", said)
            raise UnusableError(f"its server ended: {last_line(''.join(errors[:1]))}")

    def _cores(self) -> int:
        """Returns the cluster's cores. With no cluster configured, sccache is only a cache."""
        try:
            [(state, details)] = json.loads(
                last_line(self._ask("--dist-status", self._address))
            ).items()
        except ValueError:
            raise UnusableError("its status can't be read") from None
        if state == "Disabled":
            return 0
        if state != "SchedulerStatus":
            raise UnusableError("its scheduler can't be reached; see sccache --dist-status")
        if not (cores := int(details[1]["num_cpus"])):
            raise UnusableError("its scheduler has no build servers")
        return cores

    def _run(
        self, step: Step, stage: RemoteStage, variables: Mapping[str, str], key: str, need: float
    ) -> tuple[Outcome, Place]:
        self._check_server()
        inherited = self._processes.environ
        environ = {
            name: value
            for name, value in inherited.items()
            if _PASSED_ON.fullmatch(name) or name in COMPILERS_VARIABLES
        }
        environ |= {**variables, **self._address, _BUSTER: key + inherited.get(_BUSTER, "")}
        # The log knows a job by its output's name alone.
        written = stage.source.with_name(f"stage{next(self._numbers)}{stage.output.suffix}")
        argv = [self._program, *stage.argv(written)]
        with self._processes.start_with(argv, environ, stage.folder) as client:
            try:
                output = self._await(client, written.stem, need)
            finally:
                client.kill()
        for event in self._events_of(written.stem):
            if event.startswith(_FELL_BACK):
                self.note_failure(step, last_line(event.removeprefix(_FELL_BACK)))
            elif event.startswith(("Cache read error", "Cache timed out")):
                self._note("cache", "can't read its cache", remedy="")
        if client.returncode == 0:
            shutil.move(written, stage.output)
        return Outcome(client.returncode, output), self._place(written.stem) or Place.LOCAL

    def _await(self, client: subprocess.Popen[bytes], name: str, need: float) -> str:
        started, is_counted = time.monotonic(), not self._free
        with ExitStack() as shares:
            while not self._is_lost:
                try:
                    return os.fsdecode(client.communicate(timeout=_POLL_SECONDS)[0])
                except subprocess.TimeoutExpired:
                    place = self._place(name)
                if place is Place.LOCAL and not is_counted:
                    # sccache has started it here unasked. The build's other work makes room.
                    shares.enter_context(self._processes.slot(need))
                    is_counted = True
                elif place is Place.REMOTE and time.monotonic() - started > _CHECK_SECONDS:
                    self._check_scheduler()
        raise UnusableError

    def _check_scheduler(self) -> None:
        """Notices a scheduler that hangs, for which sccache would wait twenty minutes."""
        if time.monotonic() - self._checked > _CHECK_SECONDS and self._checking.acquire(False):
            try:
                self._cores()
            finally:
                self._checked = time.monotonic()
                self._checking.release()

    def _place(self, name: str) -> Place | None:
        events = reversed(self._events_of(name))
        places = (_PLACES[start] for it in events for start in _PLACES if it.startswith(start))
        return next(places, None)

    def _events_of(self, name: str) -> list[str]:
        with self._reading, self._log.open("rb") as log:
            log.seek(self._log_read)
            lines, end, _ = log.read().rpartition(b"\n")
            self._log_read += len(lines + end)
            for owner, event in _EVENT.findall(os.fsdecode(lines)):
                self._events.setdefault(owner, []).append(event)
            return list(self._events.get(name, ()))
