"""Runs stages through distcc, for files with no GPU code."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from cupola.model.steps import Step
from cupola.process.processes import Outcome
from cupola.remote.cluster import Cluster, Place, UnusableError
from cupola.remote.stages import RemoteStage

_WAS_REMOTE = re.compile(r"(?m)^distcc\[\d+\] compile .* on (?!localhost\b)\S+ completed ok$")
_PROBLEM = re.compile(r"(?m)^distcc\[\d+\] (?:\(\w+\) )?(?:ERROR|CRITICAL!):? (.*)")
_QUIET = {"DISTCC_VERBOSE": "0"}
_RELEASE = re.compile(r"\d+(?:\.\d+)+")


class Distcc(Cluster):
    def _connect(self) -> int:
        # What runs here is for Cupola's budget to admit. Pump mode has nothing left to preprocess.
        listed = self._ask("--show-hosts", _QUIET).split()
        hosts = [
            each.replace(",cpp", "")
            for each in listed
            if not re.match(r"localhost\b(?![.-])", each)
        ]
        if not hosts:
            raise UnusableError("DISTCC_HOSTS names no other machine")
        self._variables = {"DISTCC_HOSTS": " ".join(hosts), "DISTCC_FALLBACK": "0"}
        return int(self._ask("-j", self._variables | _QUIET).split()[-1])

    def _run(
        self, step: Step, stage: RemoteStage, variables: Mapping[str, str], key: str, need: float
    ) -> tuple[Outcome, Place]:
        log = stage.source.with_name("distcc.log")
        log.write_bytes(b"")
        own = {"DISTCC_LOG": str(log), "DISTCC_VERBOSE": "1", "DISTCC_SKIP_LOCAL_RETRY": "1"}
        environ = {**self._processes.environ, **variables, **self._variables, **own}
        argv = [self._program, *stage.argv(stage.output)]
        with self._processes.start_with(argv, environ, stage.folder) as client:
            output = os.fsdecode(client.communicate()[0])
        told = os.fsdecode(log.read_bytes())
        if client.returncode:
            problems = "".join(f"{each}\n" for each in _PROBLEM.findall(told)[:1])
            return Outcome(client.returncode, output or problems), Place.LOCAL
        if not _WAS_REMOTE.search(told):
            return Outcome(0, output), Place.LOCAL
        # A server runs whatever it has of that name. Compilers sign their objects.
        release = _RELEASE.search(step.tools_identity)
        if release and release[0].encode() not in stage.output.read_bytes():
            mismatch = f"the server's compiler is not of release {release[0]}\n"
            return Outcome(1, mismatch), Place.LOCAL
        return Outcome(0, output), Place.REMOTE
