"""Holds the tables of repairs. To add one, add an entry, and a test in `tests/compat/`."""

from __future__ import annotations

from collections.abc import Sequence

from cupola.compat.repair import Repair, compiled
from cupola.compat.repairs import cccl, cuda, includes, language, packages, python, torch
from cupola.model.steps import Step

TABLES = __file__
"""Counts as an input of a compile that has a shim from a table, since that is no file itself."""


def repairs_for(step: Step) -> list[Repair]:
    """Returns them in the order in which their preludes are put before the source."""
    return [
        *language.REPAIRS,
        *cuda.REPAIRS,
        *cccl.REPAIRS,
        *includes.REPAIRS,
        *python.REPAIRS,
        *(torch.REPAIRS if step.reads_torch else ()),
        *packages.repairs(step),
    ]


def stand_in_names() -> set[str]:
    """Returns the headers for which a table has a shim, until a real one appears."""
    tables = (language, cuda, cccl, includes, python, torch)
    shims = (shim for table in tables for repair in table.REPAIRS for shim in repair.headers)
    return {each.name for each in shims if "#include_next" not in each.text}


def fix_for_removed(errors: Sequence[str]) -> str:
    """Returns the way out, if one of the errors is about something that no repair brings back."""
    for line in errors:
        for each in (*torch.REMOVED, *cuda.REMOVED, *cccl.REMOVED, *python.REMOVED):
            if compiled(each.symptom).search(line):
                return each.fix
    return ""
