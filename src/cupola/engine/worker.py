"""Brings one step's output up to date: fresh already, lean, or plain."""

from __future__ import annotations

import enum
import os
import threading
from dataclasses import dataclass
from pathlib import Path

from cupola.binary.dynamic import defines, demangle, undefined_symbols
from cupola.engine import diagnosis
from cupola.engine.attempts import Attempt
from cupola.engine.freshness import Freshness, Snapshot
from cupola.engine.processes import Processes
from cupola.engine.trimmers import Trimmers
from cupola.model.steps import Plan, Step


class Level(enum.Enum):
    """How much of torch's headers a compile leaves out, from most to least."""

    BODIES = ""
    DECLARATIONS = "declarations"
    NOTHING = "nothing"


@dataclass(frozen=True)
class Done:
    fresh: bool = False
    lean: bool = False
    fallback: str = ""
    """Why a lean compile was not kept."""
    output: str = ""


class Worker:
    def __init__(
        self, plan: Plan, processes: Processes, trimmers: Trimmers, freshness: Freshness
    ) -> None:
        self.log = plan.build_folder / "build.log"
        self._root = plan.root
        self._processes = processes
        self._trimmers = trimmers
        self._freshness = freshness
        self._logging = threading.Lock()
        self.log.write_bytes(b"")
        # Lean attempts that were thrown away have their own log, since their errors are not real.
        self._discarded = self.log.with_name("discarded.log")
        self._discarded.unlink(missing_ok=True)

    def may_be_lean(self, step: Step) -> bool:
        return bool(step.lean) and self._freshness.remembered(step) != Level.NOTHING.value

    def forget(self, step: Step) -> None:
        self._freshness.forget(step)

    def run(self, step: Step, *, full_because: str = "") -> Done:
        """With a reason, compiles with full headers whatever the records say."""
        if not full_because and self._freshness.is_fresh(step):
            return Done(fresh=True)
        level, reason = self._first_level(step, full_because)
        before = self._freshness.before(step)
        while step.lean and level is not Level.NOTHING:
            with self._attempt(step) as attempt:
                attempt.run_lean(step.lean, cut_bodies=level is Level.BODIES)
                if not attempt.succeeded:
                    level, output = Level.NOTHING, attempt.outcome.output
                    reason = diagnosis.first_error_line(output)
                elif not attempt.trimmed and step.lean.or_nothing:
                    break
                elif (
                    level is Level.BODIES
                    and attempt.trimmed
                    and (absent := attempt.absent_functions())
                ):
                    level, output = Level.DECLARATIONS, "\n".join(demangle(absent))
                else:
                    return self._accept(step, attempt, before, level, "")
                self._write_log(self._discarded, attempt.commands, output)
        if step.lean and step.lean.or_nothing:
            step.output.unlink(missing_ok=True)
            return Done()
        with self._attempt(step) as attempt:
            attempt.run_plain()
            return self._accept(step, attempt, before, level, reason)

    def _first_level(self, step: Step, full_because: str) -> tuple[Level, str]:
        remembered = self._freshness.remembered(step)
        if step.lean is None or full_because:
            return Level.NOTHING, full_because
        if remembered == Level.NOTHING.value:
            return Level.NOTHING, "it needed them last time"
        if remembered == Level.DECLARATIONS.value or not step.lean.cut_bodies:
            return Level.DECLARATIONS, ""
        return Level.BODIES, ""

    def _attempt(self, step: Step) -> Attempt:
        return Attempt(step, self._root, self._processes, self._trimmers)

    def _accept(
        self, step: Step, attempt: Attempt, before: Snapshot, level: Level, fallback: str
    ) -> Done:
        self._write_log(self.log, attempt.commands, attempt.outcome.output)
        if not attempt.succeeded:
            raise diagnosis.failure(step, attempt.outcome, self.log)
        if missing := [each for each in step.products if not each.is_file()]:
            raise diagnosis.not_written(step, missing[0])
        if step.check:
            search, providers = step.check.search, step.check.providers
            if names := undefined_symbols(attempt.written, search=search, providers=providers):
                raise diagnosis.undefined(step, demangle(names))
            if step.check.entry and not defines(attempt.written, step.check.entry):
                raise diagnosis.no_entry(step, step.check.entry)
        self._freshness.record(step, before, attempt.keep_output(), level.value)
        return Done(lean=attempt.trimmed, fallback=fallback, output=attempt.outcome.output)

    def _write_log(self, log: Path, commands: list[str], output: str) -> None:
        with self._logging, log.open("ab") as file:
            file.write(os.fsencode("".join(f"$ {each}\n" for each in commands) + f"{output}\n"))
