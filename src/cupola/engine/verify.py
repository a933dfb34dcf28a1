"""Compiles each file both plain and lean, and compares the two objects."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from cupola.binary.compare import compare
from cupola.engine.console import Console
from cupola.engine.scheduler import run_plan
from cupola.model.report import Report
from cupola.model.steps import Plan, Step

VERIFY_VARIABLE = "_CUPOLA_VERIFY"
_MOST_SHOWN = 20


def verify_plan(plan: Plan, jobs: int, console: Console, environ: Mapping[str, str]) -> Report:
    """Builds the plan's modules from the plain objects."""
    twins = {step: _twin(step) for step in plan.steps if step.lean}
    steps = (*(replace(step, lean=None) for step in plan.steps), *twins.values())
    report = run_plan(replace(plan, steps=steps), jobs, console, environ)
    for plain, lean in twins.items():
        if not (plain.output.is_file() and lean.output.is_file()):
            continue
        found = compare(plain.output, lean.output)
        report += Report(
            compared=1,
            kernels=found.kernels,
            functions=found.functions,
            initializers=found.initializers,
            differences=len(found.differences),
        )
        if found.differences:
            lines = [f"{plain.label} differs between plain (first) and lean (second):"]
            lines += [
                f"  {each.kind} {each.name}: {each.detail}"
                for each in found.differences[:_MOST_SHOWN]
            ]
            hidden = len(found.differences) - _MOST_SHOWN
            console.say("\n".join(lines + [f"  and {hidden} more"] * (hidden > 0)))
    return report


def _twin(step: Step) -> Step:
    assert step.lean is not None
    output = step.output.with_suffix(".lean.o")
    written = step.written.replace(str(step.output), str(output))

    def redirected(argv: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(written if word == step.written else word for word in argv)

    halves = step.lean.halves
    lean = replace(step.lean, halves=halves and (halves[0], redirected(halves[1])), or_nothing=True)
    # A target of its own keeps the twin out of the retry after a failed link.
    return replace(
        step,
        target=f"{step.target} (lean)",
        argv=redirected(step.argv),
        output=output,
        written=written,
        lean=lean,
    )
