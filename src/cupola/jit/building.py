"""Builds a requested module in a work folder that many processes share."""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from cupola.engine.build import build
from cupola.engine.console import Console
from cupola.engine.files import Files
from cupola.engine.scheduler import lock
from cupola.engine.stamps import file_time, probed_places, write_stamp
from cupola.jit import prebuilt
from cupola.jit.request import Request
from cupola.model.errors import writing
from cupola.model.steps import Plan
from cupola.plan.run_paths import run_folders
from cupola.probe.machine import find_python
from cupola.wheels.files import replacing, write_file
from cupola.wheels.runtime import add_dll_folders

_MOST_KEPT = 16


def build_module(
    request: Request, work: Path, stamp: Path, console: Console, ship_to: Path | None
) -> Path:
    with writing(), lock(work / "lock", console):
        since = file_time(work)
        for name, text in request.texts.items():
            write_file(work / name, text.encode(errors="surrogateescape"))
        project, torch, cuda = request.describe(work)
        files = Files()
        plans: list[Plan] = []
        report = build(project, torch, cuda, console, os.environ, plans.append, files)
        module = _kept(project.targets[-1].output, work / "modules")
        if sys.platform == "win32":
            # No stamp is kept there, so every process that loads the module comes this way.
            folders = run_folders(project, project.targets[-1], find_python(), torch, cuda)
            add_dll_folders("", [each for each in folders if os.path.isabs(each)])
        if request.is_watchable and not files.saw_volatile:
            seen = {each for each in files.seen if not f"{each}/".startswith(f"{work}/")}
            seen.update(probed_places())
            write_stamp(
                stamp,
                str(module),
                watched=seen,
                present=files.present,
                made=[str(module)],
                since=since,
            )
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


def _prune(folder: Path) -> None:
    with suppress(OSError):
        for path in sorted(folder.iterdir(), key=os.path.getmtime)[:-_MOST_KEPT]:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
