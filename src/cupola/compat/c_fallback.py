"""Moves a target's `.c` files from C++, which is what torch's builder gives them, to C.

They move together, since a function's symbol differs between the two languages.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from cupola.model.errors import CupolaError
from cupola.model.steps import Action, Step


class CFallback:
    def __init__(self, steps: Sequence[Step], say: Callable[[str], None]) -> None:
        self._steps = steps
        self._say = say
        self._as_c = {step: step.as_c for step in steps if step.as_c}
        self._targets = {step.target for step in self._as_c}
        self._failed: set[str] = set()
        self._in_c: set[str] = set()

    def recall(self, why_stale: Callable[[Step], str]) -> None:
        """Keeps in C each target that fell back last time and has not changed since."""
        self._in_c = set(self._targets)
        for step in self._steps:
            if step.target in self._in_c and why_stale(self.chosen(step)):
                self._in_c.remove(step.target)

    def chosen(self, step: Step) -> Step:
        """Returns the form in which a step is to run."""
        return self._as_c.get(step, step) if step.target in self._in_c else step

    def takes(self, step: Step, error: CupolaError) -> bool:
        """Tells whether C may cure this failure. If so, the step is left for the next round."""
        if step.target not in self._targets or step.target in self._in_c:
            return False
        if step not in self._as_c and step.action is not Action.LINK:
            return False
        if step.target not in self._failed:
            self._failed.add(step.target)
            reason = "; ".join([error.message, *(line.strip() for line in error.evidence[:1])])
            self._say(f"note: the .c files of {step.target} are compiled as C. As C++, {reason}")
        return True

    def switch(self) -> list[Step]:
        """Between two rounds, moves the targets that failed to C. Returns the compiles to redo."""
        targets = self._failed - self._in_c
        self._in_c |= targets
        return [step for step in self._as_c if step.target in targets]
