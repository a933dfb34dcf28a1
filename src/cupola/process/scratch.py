"""Fills the private folder in which a step's command runs."""

from __future__ import annotations

import os
from pathlib import Path

from cupola.model.steps import Step


def lay_out(step: Step, folder: Path) -> None:
    """Writes the generated files and the links that the command names."""
    for name, text in step.scratch_files:
        (folder / name).write_bytes(os.fsencode(text))
    for name, path in step.scratch_links:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(path)
