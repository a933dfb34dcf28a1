"""Brings one step's output up to date: fresh already, lean, or plain."""

from __future__ import annotations

import enum
import os
import threading
from dataclasses import dataclass
from pathlib import Path

from cupola.binary.dynamic import demangle, undefined_symbols
from cupola.engine import diagnosis
from cupola.engine.attempts import Attempt
from cupola.engine.freshness import Freshness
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

    def may_be_lean(self, step: Step) -> bool:
        return bool(step.lean) and self._freshness.remembered(step) != Level.NOTHING.value

    def run(self, step: Step, *, full_because: str = "") -> Done:
        """With a reason, compiles with full headers whatever the records say."""
        if not full_because and self._freshness.is_fresh(step):
            return Done(fresh=True)
        remembered = {each.value: each for each in Level}.get(self._freshness.remembered(step))
        level, reason = remembered or Level.BODIES, full_because
        if step.lean is None or full_because:
            level = Level.NOTHING
        elif level is Level.NOTHING:
            reason = "it needed them last time"
        elif not step.lean.cut_bodies:
            level = Level.DECLARATIONS
        before = self._freshness.before(step)
        while True:
            with Attempt(step, self._root, self._processes, self._trimmers) as attempt:
                if step.lean and level is not Level.NOTHING:
                    attempt.run_lean(step.lean, cut_bodies=level is Level.BODIES)
                else:
                    attempt.run_plain()
                if level is not Level.NOTHING and not attempt.succeeded:
                    self._write_log(attempt.commands, attempt.outcome.output, trial=True)
                    level, reason = (
                        Level.NOTHING,
                        diagnosis.first_error_line(attempt.outcome.output),
                    )
                    continue
                if (
                    level is Level.BODIES
                    and attempt.trimmed
                    and (absent := attempt.absent_functions())
                ):
                    self._write_log(attempt.commands, "\n".join(demangle(absent)), trial=True)
                    level = Level.DECLARATIONS
                    continue
                self._write_log(attempt.commands, attempt.outcome.output, trial=False)
                self._check(step, attempt)
                self._freshness.record(step, before, attempt.keep_output(), level.value)
                return Done(lean=attempt.trimmed, fallback=reason, output=attempt.outcome.output)

    def _check(self, step: Step, attempt: Attempt) -> None:
        if not attempt.succeeded:
            raise diagnosis.failure(step, attempt.outcome, self.log)
        if step.check:
            search, providers = step.check.search, step.check.providers
            if names := undefined_symbols(attempt.written, search=search, providers=providers):
                raise diagnosis.undefined(step, demangle(names))

    def _write_log(self, commands: list[str], output: str, *, trial: bool) -> None:
        """Lean attempts that were thrown away have their own log: their errors are not real."""
        path: Path = self.log.with_name("discarded.log") if trial else self.log
        with self._logging, path.open("ab") as file:
            file.write(os.fsencode("".join(f"$ {each}\n" for each in commands) + f"{output}\n"))
