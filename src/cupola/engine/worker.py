"""Brings one step's output up to date: fresh already, from the cache, lean, or plain."""

from __future__ import annotations

import enum
import os
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cupola.binary.dynamic import demangle
from cupola.cache.objects import Cache, CacheManifest, Result
from cupola.engine import diagnosis
from cupola.engine.attempts import Attempt
from cupola.engine.forecast import Forecast
from cupola.engine.outputs import check_output
from cupola.freshness.files import digest
from cupola.freshness.records import Freshness, Snapshot
from cupola.lean.stub_headers import StubHeaders
from cupola.lean.trimmer import emptied_function
from cupola.lean.trimmers import Trimmers
from cupola.model.redaction import redacted
from cupola.model.steps import Action, Cost, Plan, Step
from cupola.probe.places import write_private
from cupola.process.processes import Processes
from cupola.remote.cluster import Cluster, Place
from cupola.remote.execution import RemoteExecution, can_hand_off


class Level(enum.Enum):
    """How much of torch's headers a compile leaves out, from most to least."""

    BODIES = ""
    DECLARATIONS = "declarations"
    NOTHING = "nothing"


@dataclass(frozen=True)
class Done:
    why: str = ""
    """Why it was not fresh."""
    cached: bool = False
    lean: bool = False
    fallback: str = ""
    """Why a lean compile was not kept."""
    restored: str = ""
    """A function that was wrongly emptied, so that the file was compiled again with all bodies."""
    output: str = ""
    cpu: float = 0
    memory: float = 0
    text: dict[str, int] = field(default_factory=dict)
    """How many bytes the compiler got from each file."""
    parts: list[tuple[str, float]] = field(default_factory=list)
    places: frozenset[Place] = frozenset()
    """Where a launcher had its pieces done."""

    @property
    def remote(self) -> bool:
        return Place.REMOTE in self.places

    @property
    def fresh(self) -> bool:
        return not self.why


class _FailedAwayError(Exception):
    """An attempt failed in which a launcher had a part."""


class Worker:
    def __init__(
        self,
        plan: Plan,
        processes: Processes,
        trimmers: Trimmers,
        freshness: Freshness,
        forecast: Forecast,
        caches: Sequence[Cache],
        cluster: Cluster | None,
    ) -> None:
        """`caches` has the nearest first."""
        self.log = plan.build_folder / "build.log"
        self._root = plan.root
        self._processes = processes
        self._trimmers = trimmers
        self._stand_ins = StubHeaders(processes.scratch, freshness, trimmers.store)
        self._freshness = freshness
        freshness.ask_tools_through(processes)
        self._forecast = forecast
        self._caches = caches
        self._cluster = cluster
        self._logging = threading.Lock()
        write_private(self.log, "")
        # Lean attempts that were thrown away have their own log, since their errors are not real.
        self._discarded = self.log.with_name("discarded.log")
        self._discarded.unlink(missing_ok=True)

    def may_be_lean(self, step: Step) -> bool:
        trims = bool(step.lean and step.lean.libraries)
        return trims and self._freshness.remembered(step) != Level.NOTHING.value

    def forget(self, step: Step) -> None:
        self._freshness.forget(step)

    def run(self, step: Step, *, full_because: str = "") -> Done:
        """With a reason, compiles with full headers whatever the records say."""
        if not (why := full_because or self._freshness.why_stale(step)):
            return Done()
        started = time.monotonic()
        level, reason = self._first_level(step, full_because)
        before = self._freshness.before(step)
        lean = level is not Level.NOTHING
        slots = [slot for each in self._caches if (slot := each.slot(step, before, lean=lean))]
        for number, slot in enumerate(slots):
            if restored := self._restore(step, slot, before, slots[:number]):
                return replace(restored, why=why)
        try:
            away = bool(self._cluster and can_hand_off(step, self._root, self._cluster))
            # Another machine would run a wrapper without this one's variables and files.
            away = away and not self._freshness.tools.of(step).is_wrapped
            done = self._make(step, level, reason, before, slots, away=away)
        except _FailedAwayError as failure:
            # Only this machine can tell a fault of the source from one of the cluster.
            assert self._cluster is not None
            done = self._make(step, level, reason, before, slots, away=False)
            if not done.fallback or done.fallback == reason:
                self._cluster.note_failure(step, str(failure))
        if done.cached:
            return replace(done, why=why)
        unseen = self._forecast.unseen_memory(step, lean=done.lean) if done.places else 0
        cost = Cost(time.monotonic() - started, max(done.memory, unseen))
        self._freshness.note_cost(step, cost)
        self._forecast.learn(step, cost, lean=done.lean)
        return replace(done, why=why)

    def _make(
        self,
        step: Step,
        level: Level,
        reason: str,
        before: Snapshot,
        slots: Sequence[CacheManifest],
        *,
        away: bool,
    ) -> Done:
        wasted, restored = 0.0, ""
        while step.lean and level is not Level.NOTHING:
            with self._attempt(step, lean=bool(step.lean.libraries), away=away) as attempt:
                stand_ins = self._stand_ins.for_step(step)
                attempt.run_lean(step.lean, stand_ins, cut_bodies=level is Level.BODIES)
                self._check_away(attempt)
                output = attempt.outcome.output
                if not attempt.succeeded and not attempt.outcome.out_of_memory:
                    level, reason = Level.NOTHING, diagnosis.first_error_line(output)
                elif attempt.succeeded and not attempt.trimmed and step.lean.or_nothing:
                    break
                elif level is Level.BODIES and (absent := attempt.absent_functions()):
                    level, output = Level.DECLARATIONS, "\n".join(demangle(absent))
                    restored = emptied_function(output)
                else:
                    result = Result(output, attempt.trimmed, level.value, "")
                    done = self._accept(step, attempt, before, result, slots, wasted)
                    return replace(done, restored=restored)
                wasted += attempt.outcome.cpu
                self._write_log(self._discarded, attempt.commands, output)
        if step.lean and step.lean.or_nothing:
            step.output.unlink(missing_ok=True)
            return Done()
        with self._attempt(step, lean=False, away=away) as attempt:
            attempt.run_plain()
            self._check_away(attempt)
            fallback = reason * bool(step.lean and step.lean.libraries)
            result = Result(attempt.outcome.output, False, level.value, fallback)
            return self._accept(step, attempt, before, result, slots, wasted)

    def _first_level(self, step: Step, full_because: str) -> tuple[Level, str]:
        remembered = self._freshness.remembered(step)
        if step.lean is None or full_because:
            return Level.NOTHING, full_because
        if not self._freshness.tools.can_split(step):
            return Level.NOTHING, "its compiler's wrapper or configuration needs it in one piece"
        if remembered == Level.NOTHING.value:
            return Level.NOTHING, "it needed them last time"
        if remembered == Level.DECLARATIONS.value or not step.lean.cut_bodies:
            return Level.DECLARATIONS, ""
        return Level.BODIES, ""

    def _attempt(self, step: Step, *, lean: bool, away: bool) -> Attempt:
        need, handoff = self._forecast.memory(step, lean=lean), None
        if away and self._cluster:
            key = digest(
                [self._freshness.tools.summary(step), self._freshness.environment_fingerprint(step)]
            )
            handoff = RemoteExecution(self._cluster, step, self._root, key)
        step = self._freshness.tools.as_run(step)
        return Attempt(step, self._root, self._processes, self._trimmers, need, handoff)

    def _check_away(self, attempt: Attempt) -> None:
        if attempt.places and not attempt.succeeded:
            self._write_log(self._discarded, attempt.commands, attempt.outcome.output)
            raise _FailedAwayError(diagnosis.first_error_line(attempt.outcome.output))

    def _restore(
        self, step: Step, slot: CacheManifest, before: Snapshot, nearer: Sequence[CacheManifest]
    ) -> Done | None:
        if not (found := slot.find()):
            return None
        data, read, result = found
        partial = Path(f"{step.output}.part")
        partial.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(data)
        partial.replace(step.output)
        self._record(step, before, read, result, nearer)
        self._write_log(self.log, [f"# {step.label} came from the cache"], result.output)
        return Done(cached=True, lean=result.lean, fallback=result.fallback, output=result.output)

    def _accept(
        self,
        step: Step,
        attempt: Attempt,
        before: Snapshot,
        result: Result,
        slots: Sequence[CacheManifest],
        wasted: float,
    ) -> Done:
        outcome = attempt.outcome
        self._write_log(self.log, attempt.commands + attempt.handed, outcome.output)
        if not attempt.succeeded:
            raise diagnosis.failure(step, outcome, self.log)
        check_output(step, attempt.written)
        read = attempt.keep_output()
        self._record(step, before, read, result, slots)
        return Done(
            cached=set(attempt.places) == {Place.CACHE},
            places=frozenset(attempt.places),
            lean=result.lean,
            fallback=result.fallback,
            output=outcome.output,
            cpu=outcome.cpu + wasted,
            memory=outcome.memory,
            parts=attempt.parts,
            text=attempt.text_by_file(read) if step.action is Action.COMPILE else {},
        )

    def _record(
        self,
        step: Step,
        before: Snapshot,
        read: list[str],
        result: Result,
        slots: Sequence[CacheManifest],
    ) -> None:
        if reading := self._freshness.record(step, before, read, result.level):
            for slot in slots:
                slot.keep(reading, result)

    def _write_log(self, log: Path, commands: list[str], output: str) -> None:
        text = "".join(f"$ {each}\n" for each in commands) + f"{output}\n"
        with self._logging:
            # Not every secret in a command can be recognized, so a log is private too.
            log.touch(0o600)
            with log.open("ab") as file:
                file.write(os.fsencode(redacted(text)))
