"""Describes the compile of a `.c` file in a torch project."""

from __future__ import annotations

from dataclasses import dataclass, field

from cupola.model.steps import Step


@dataclass(frozen=True, eq=False)
class CxxOrCStep(Step):
    """Compiles a `.c` file as C++, as torch's builder does."""

    as_c: Step = field(kw_only=True)
    """The compile that makes the same output as C, if the target does not build as C++."""
