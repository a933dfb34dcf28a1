"""Makes the repairs for headers of installed packages, whose folders a project did not name."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cupola.compat.repair import Header, Repair
from cupola.compat.repairs.patterns import include_of, missing
from cupola.model.steps import Step
from cupola.probe.nvcc import matching_wheels
from cupola.probe.packages import package_folder
from cupola.probe.torch import find_torch

_NUMPYS_HEADER = Header("numpy/ndarraytypes.h")


def repairs(step: Step) -> Iterator[Repair]:
    if numpy := package_folder("numpy"):
        for repair in _searching([numpy / "_core/include", numpy / "core/include"], "NumPy"):
            yield repair
            # Where the project's own text shows the need, no attempt is spent on learning it.
            yield replace(repair, usage=include_of(r"numpy/\w+\.h"), lacks=(_NUMPYS_HEADER,))
    if step.reads_torch and (torch := find_torch()) and torch.cuda:
        wheels = matching_wheels(torch.cuda[0], torch)
        yield from _searching([wheel / "include" for wheel in wheels], "NVIDIA's wheels")


def _searching(folders: Sequence[Path], title: str) -> Iterator[Repair]:
    folders = list(filter(Path.is_dir, folders))
    names = {
        re.escape(path.name) + ("/" if path.is_dir() else r"\b")
        for folder in folders
        for path in folder.iterdir()
    }
    if names:
        yield Repair(
            f"the headers of {title} are searched, although the project does not name their folder",
            symptom=missing("|".join(sorted(names))),
            includes=tuple(folders),
        )
