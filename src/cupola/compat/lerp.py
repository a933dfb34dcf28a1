"""Lets a target keep its own scalar `lerp`, although C++20 added one.

Much CUDA code has the `lerp` of NVIDIA's samples, and torch has moved it to C++20. It is in a
header that every file includes, so waiting for the failure would cost each file a parse.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from cupola.compat.own_files import OwnFile
from cupola.model.project import Target
from cupola.model.report import Note, repair_note

_SCALAR_LERP = re.compile(r"\b(float|double)\s+lerp\s*\(\s*(?:const\s+)?\1\b[^,;]*,[^,;]*,")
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


def find_own_lerp(files: Iterable[OwnFile]) -> str:
    """Returns the file and line of a `lerp` that clashes with the standard's, if there is one."""
    for file in files:
        if "lerp" in file.text and (match := next(file.matches(_SCALAR_LERP), None)):
            return file.place(match.start())
    return ""


def lerp_headers(target: Target, cxx_year: int | None, note: Note) -> list[tuple[str, str]]:
    """Returns the name and text of the shim for <math.h>, if this C++ standard needs one."""
    if not (target.own_lerp and cxx_year and cxx_year >= 20):
        return []
    what = "the project defines its own lerp, so C++20's is kept out of the global namespace"
    note(repair_note(target.own_lerp, what))
    return [("math.h", _MATH_WITHOUT_LERP)]
