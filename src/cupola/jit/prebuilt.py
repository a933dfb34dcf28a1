"""Modules that were built ahead of time, and that load with no compiler and no writing."""

from __future__ import annotations

import hashlib
import inspect
import json
import os
import re
import shutil
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from cupola.jit.request import Request, summary
from cupola.model.arch import parse_archs
from cupola.model.settings import variable

if TYPE_CHECKING:
    from cupola.model.steps import Plan

WRITING_VARIABLE = "_CUPOLA_PREBUILD"
FOLDER_NAME = "cupola_prebuilt"
_FORMAT = 1
_MANIFEST = "manifest.json"


def find(request: Request, say: Callable[[str], None]) -> Path | None:
    homes = [each / request.name for each in _folders() if (each / request.name).is_dir()]
    for manifest in (each for home in homes for each in sorted(home.glob(f"*/{_MANIFEST}"))):
        with suppress(OSError, ValueError, LookupError, TypeError):
            facts = json.loads(manifest.read_bytes())
            module, bases = manifest.with_name(facts["file"]), _bases(request)
            if (
                (facts["format"], facts["key"]) == (_FORMAT, _key(request))
                and all(_digest(bases[n] / path) == known for n, path, known in facts["headers"])
                and _has_archs(facts["archs"])
                and _digest(module) == facts["digest"]
            ):
                return module
    if homes:
        say(f"note: {homes[0]} was built from other sources, or for another Python, torch or arch")
    return None


def write(request: Request, module: Path, read: Iterable[str], plan: Plan, folder: Path) -> None:
    bases = _bases(request)
    words = " ".join(word for step in plan.steps for word in step.argv)
    facts = {
        "format": _FORMAT,
        "key": _key(request),
        "headers": sorted(_own_headers(read, bases, plan.build_folder.parent)),
        "archs": sorted(set(re.findall(r"code=\[?sm_(\w+)", words))),
        "file": module.name,
        "digest": _digest(module),
    }
    place = folder / request.name / summary([facts["key"], facts["headers"], facts["archs"]])[:16]
    place.mkdir(parents=True, exist_ok=True)
    # A process may have the old file loaded.
    (place / module.name).unlink(missing_ok=True)
    shutil.copy(module, place)
    (place / _MANIFEST).write_text(json.dumps(facts, indent=1))


def _folders() -> Iterator[Path]:
    """Those that the variable names, then any in the packages whose code is calling."""
    if given := variable(os.environ, "CUPOLA_PREBUILT"):
        yield from (Path(each).expanduser().absolute() for each in given.value.split(os.pathsep))
    frame, callers = inspect.currentframe(), {}
    while frame := frame and frame.f_back:
        if isinstance(file := frame.f_globals.get("__file__"), str):
            callers[file] = str(frame.f_globals.get("__package__") or "").count(".")
    ups = (up for file, n in callers.items() for up in Path(file).absolute().parents[: n + 1])
    yield from (each / FOLDER_NAME for each in dict.fromkeys(ups))


def _bases(request: Request) -> list[Path]:
    """The folders from which the module's own files are found, wherever they are installed."""
    return list(dict.fromkeys([*(each.parent for each in request.sources), *request.includes]))


def _key(request: Request) -> str:
    said = json.dumps(request.arguments, default=os.fspath)
    folders = [*map(str, _bases(request)), sysconfig.get_path("platlib")]
    for number, folder in sorted(enumerate(folders), key=lambda each: -len(each[1])):
        # A macro's value is part of the code, so only the folder of an option is made portable.
        spelt = re.escape(json.dumps(folder)[1:-1])
        said = re.sub(rf'("(?:-[IL]|-isystem)?){spelt}(?=[/"])', rf"\1<{number}>", said)
    sources = [(each.name, _digest(each)) for each in request.sources]
    python = sysconfig.get_config_var("SOABI")
    return summary([request.name, sources, request.texts, said, python, request.torch])


def _own_headers(
    read: Iterable[str], bases: list[Path], work: Path
) -> Iterator[tuple[int, str, str]]:
    """Those reached from one of the bases, by `..` too."""
    for path in map(Path, read):
        above = [number for number, base in enumerate(bases) if path.is_relative_to(base)]
        if above and path.is_file() and not path.is_relative_to(work):
            nearest = max(above, key=lambda number: len(bases[number].parts))
            inside = path.relative_to(bases[nearest])
            if "site-packages" not in inside.parts:
                yield nearest, str(inside), _digest(path)


def _has_archs(built: list[str]) -> bool:
    asked = variable(os.environ, "CUPOLA_ARCHS", "TORCH_CUDA_ARCH_LIST")
    archs = parse_archs(asked.value).archs if asked and built else ()
    return all(each.name in built for each in archs if each.sass)


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
