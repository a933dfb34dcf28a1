"""Notices a target whose own code defines the scalar `lerp` that C++20 added."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

from cupola.model.project import Target
from cupola.model.system import as_text

_INCLUDE = re.compile(rb'#[ \t]*include[ \t]*["<]([^">\n\0]+)')
_SCALAR_LERP = re.compile(rb"\b(float|double)\s+lerp\s*\(\s*(?:const\s+)?\1\b[^,;]*,[^,;]*,")


def with_lerp_noted(root: Path, target: Target) -> Target:
    """Reads the sources, and the headers that they include from inside the project."""
    flags = (*target.usage.flags.cxx, *target.usage.flags.cuda)
    named = (*target.usage.includes, *(Path(flag[2:]) for flag in flags if flag.startswith("-I")))
    folders = [
        folder
        for folder in dict.fromkeys(root / each for each in named)
        if folder.is_relative_to(root) and "site-packages" not in folder.parts
    ]
    queue = [os.path.normpath(root / source) for source in target.sources]
    seen = set(queue)
    while queue:
        path = Path(queue.pop())
        text = path.read_bytes() if os.path.isfile(path) and os.access(path, os.R_OK) else b""
        if b"lerp" in text and _SCALAR_LERP.search(text):
            return replace(target, defines_lerp=True)
        names = map(as_text, _INCLUDE.findall(text))
        found = {
            os.path.normpath(folder / name) for name in names for folder in (path.parent, *folders)
        }
        queue += found - seen
        seen |= found
    return target
