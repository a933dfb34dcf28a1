"""Lets a target keep its own scalar `lerp`, although C++20 added one.

Much CUDA code has the `lerp` of NVIDIA's samples, and torch has moved it to C++20.
"""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

from cupola.command.arguments import option_values
from cupola.command.options import INCLUDE_FOLDERS
from cupola.model.project import Target
from cupola.model.report import Note
from cupola.model.system import as_text

_INCLUDE = re.compile(rb'#[ \t]*include[ \t]*["<]([^">\n\0]+)')
_SCALAR_LERP = re.compile(rb"\b(float|double)\s+lerp\s*\(\s*(?:const\s+)?\1\b[^,;]*,[^,;]*,")
# The standard says that <math.h> does not declare lerp. libstdc++'s has `using std::lerp;`.
_MATH_WITHOUT_LERP = """\
#pragma GCC system_header
#include <cmath>
#pragma push_macro("lerp")
#undef lerp
#define lerp fabs
#include_next <math.h>
#pragma pop_macro("lerp")
"""


def lerp_headers(target: Target, cxx_year: int | None, note: Note) -> list[tuple[str, str]]:
    """Returns the name and text of the shim for <math.h>, if this C++ standard needs one."""
    if not (target.defines_lerp and cxx_year and cxx_year >= 20):
        return []
    note("this project defines its own lerp, so C++20's is kept out of the global namespace")
    return [("math.h", _MATH_WITHOUT_LERP)]


def with_lerp_detected(root: Path, target: Target) -> Target:
    """Reads the sources, and the headers that they include from inside the project."""
    flags = (*target.usage.flags.cxx, *target.usage.flags.cuda)
    named = (*target.usage.includes, *map(Path, option_values(flags, INCLUDE_FOLDERS)))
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
