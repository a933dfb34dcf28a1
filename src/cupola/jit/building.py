"""Builds a requested module in a work folder that many processes share."""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import cupola
from cupola.engine.build import build
from cupola.engine.console import Console
from cupola.engine.files import Files
from cupola.engine.scheduler import lock
from cupola.jit import prebuilt
from cupola.jit.request import Request
from cupola.jit.stamps import write_stamp
from cupola.model.errors import writing
from cupola.model.steps import Plan
from cupola.wheels.files import replacing, write_file

_MOST_KEPT = 16


def build_module(
    request: Request, work: Path, stamp: Path, console: Console, ship_to: Path | None
) -> Path:
    with writing(), lock(work / "lock", console):
        # The file system's clock is the one that dates an edit.
        (work / "started").write_text(".")
        since = (work / "started").stat().st_ctime_ns
        for name, text in request.texts.items():
            write_file(work / name, text.encode(errors="surrogateescape"))
        project, torch, cuda = request.describe(work)
        files = Files()
        plans: list[Plan] = []
        report = build(project, torch, cuda, console, os.environ, plans.append, files)
        module = _kept(project.targets[-1].output, work / "modules")
        if request.is_watchable and plans and not files.saw_volatile:
            own = str(work)
            seen = {each for each in files.seen if not f"{each}/".startswith(f"{own}/")}
            seen.update(_probed(plans[0]), [str(torch.root / "version.py")] if torch else ())
            write_stamp(stamp, module, seen, since)
        if ship_to and plans:
            prebuilt.write(request, module, files.seen, plans[0], ship_to)
        for folder in (work / "modules", work / "stamps"):
            _prune(folder)
    console.finished(report)
    return module


def _kept(output: Path, folder: Path) -> Path:
    data = output.read_bytes()
    path = folder / hashlib.sha256(data).hexdigest()[:16] / output.name
    if not (path.is_file() and path.read_bytes() == data):
        with replacing(path) as partial:
            shutil.copy(output, partial)
    os.utime(path.parent)
    return path


def _probed(plan: Plan) -> Iterator[str]:
    """The tools, the places where others could appear, and Cupola itself."""
    yield from (str(each) for step in plan.steps for each in step.programs)
    yield from filter(os.path.isabs, os.environ.get("PATH", "").split(os.pathsep))
    yield from (each for each in sys.path if each.endswith("-packages"))
    yield from ("/usr/local", "/usr/local/cuda")
    yield from map(str, Path(cupola.__file__).parent.rglob("*.py"))


def _prune(folder: Path) -> None:
    with suppress(OSError):
        for path in sorted(folder.iterdir(), key=os.path.getmtime)[:-_MOST_KEPT]:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
