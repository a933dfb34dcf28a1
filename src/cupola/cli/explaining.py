"""`cupola doctor` and `cupola inspect`. Each ends with 1 if it found a problem."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from cupola.explain import doctor as machine
from cupola.explain import inspection


def doctor(environ: Mapping[str, str], *, as_json: bool) -> int:
    found = machine.examine(environ)
    verdict = "" if found.problems else "\n\nno problem found"
    print(found.to_json() if as_json else f"{found}{verdict}")
    return int(bool(found.problems))


def inspect(path: Path, environ: Mapping[str, str]) -> int:
    found = list(inspection.inspect(Path(os.path.expanduser(path)), environ))
    print(*found, sep="\n\n")
    return int(any(each.problems for each in found))
