"""Compiles each file both plain and lean, and compares the two objects."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from cupola.binary.compare import Comparison, compare
from cupola.engine.console import Console
from cupola.engine.scheduler import run_plan
from cupola.model.report import Report
from cupola.model.settings import Settings
from cupola.model.steps import Argv, Lean, Plan, Step

VERIFY_VARIABLE = "_CUPOLA_VERIFY"
_MOST_SHOWN = 20


def verify_plan(
    plan: Plan, settings: Settings, console: Console, environ: Mapping[str, str]
) -> Report:
    """Builds the plan's modules from the plain objects."""
    settings = replace(settings, cache=False, launcher=None)
    twins = {
        step: _twin(step, "lean", replace(step.lean, or_nothing=True))
        for step in plan.steps
        if step.lean and step.lean.libraries
    }
    steps = (*(replace(step, lean=None) for step in plan.steps), *twins.values())
    report = run_plan(replace(plan, steps=steps), settings, console, environ)
    results = {
        plain: compare(plain.output, lean.output)
        for plain, lean in twins.items()
        if plain.output.is_file() and lean.output.is_file()
    }
    # gcc lays out unoptimized jumps by source position, and preprocessing puts what a macro expands
    # to on one line. Full text that was preprocessed first has the same positions as lean text.
    whole = {
        plain: _twin(plain, "whole", replace(plain.lean, libraries=()))
        for plain, found in results.items()
        if plain.lean and plain.lean.halves and found.differences
        if all(each.detail == "code differs" for each in found.differences)
    }
    if whole:
        notes = tuple(
            f"comparing {step.label} again, with its full text preprocessed first" for step in whole
        )
        run_plan(
            replace(plan, steps=tuple(whole.values()), notes=notes), settings, console, environ
        )
        results |= {
            plain: compare(step.output, twins[plain].output) for plain, step in whole.items()
        }
    return sum((_shown(plain, found, console) for plain, found in results.items()), report)


def _shown(step: Step, found: Comparison, console: Console) -> Report:
    if found.differences:
        lines = [f"  {each.kind} {each.name}: {each.detail}" for each in found.differences]
        if len(lines) > _MOST_SHOWN:
            lines[_MOST_SHOWN:] = [f"  and {len(lines) - _MOST_SHOWN} more"]
        heading = f"{step.label} differs between plain (first) and lean (second):"
        console.say("\n".join([heading, *lines]))
    return Report(
        compared=1,
        kernels=found.kernels,
        functions=found.functions,
        initializers=found.initializers,
        differences=len(found.differences),
    )


def _twin(step: Step, name: str, lean: Lean) -> Step:
    output = step.output.with_suffix(f".{name}.o")
    written = step.written.replace(str(step.output), str(output))

    def redirected(argv: Argv) -> Argv:
        return tuple(written if word == step.written else word for word in argv)

    halves = lean.halves and (lean.halves[0], redirected(lean.halves[1]))
    return replace(
        step,
        # A target of its own keeps the twin out of the retry after a failed link.
        target=f"{step.target} ({name})",
        argv=redirected(step.argv),
        output=output,
        written=written,
        lean=replace(lean, halves=halves),
    )
