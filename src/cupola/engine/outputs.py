"""Checks that a step which succeeded made something that will load."""

from __future__ import annotations

import re
from pathlib import Path

from cupola.binary.dynamic import defines, demangle, undefined_symbols
from cupola.binary.macho import read_symbols
from cupola.engine import diagnosis
from cupola.model.steps import Step
from cupola.model.system import System
from cupola.probe.cxx_runtime import check_runtimes

_PYTHON_SYMBOL = re.compile(r"_?Py")


def check_output(step: Step, written: Path) -> None:
    if missing := [each for each in step.products if not each.is_file()]:
        raise diagnosis.not_written(step, missing[0])
    check_runtimes(step.label, written, step.runtimes)
    if not (check := step.check):
        return
    if check.system is System.MACOS:
        exported, looked_up = read_symbols(written)
        names = sorted(
            each for each in looked_up if not (check.python and _PYTHON_SYMBOL.match(each))
        )
        lacks_entry = check.entry and check.entry not in exported
    else:
        names = undefined_symbols(written, search=check.search, providers=check.providers)
        lacks_entry = check.entry and not defines(written, check.entry)
    if names:
        raise diagnosis.undefined(step, demangle(names))
    if lacks_entry:
        raise diagnosis.no_entry(step, check.entry)
