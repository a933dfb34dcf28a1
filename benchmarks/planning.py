"""Times the way from a pyproject.toml to a plan, for projects of growing size.

A project has a library for each 50 sources, in folders of their own, and a program that uses them.
"""

import os
import tempfile
import time
import tracemalloc
from pathlib import Path

from measuring import table

from cupola.config.document import Document
from cupola.config.resolved import ResolvedProject
from cupola.config.workspace import Workspace
from cupola.model.project import Destination
from cupola.plan.planner import plan
from cupola.probe.sources import check_sources
from cupola.probe.toolchain import find_toolchain

SIZES = (500, 1000, 2000, 5000)
PER_LIBRARY = 50
RUNS = 5


def main():
    rows = []
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            root = write_project(Path(folder), size)
            seconds = min(seconds_to_plan(root, size) for _ in range(RUNS))
            tracemalloc.start()
            seconds_to_plan(root, size)
            _, peak = tracemalloc.get_traced_memory()
            tracemalloc.stop()
        cells = (seconds * 1e3, seconds * 1e6 / size, peak / 1e6, peak / 1e3 / size)
        rows.append([str(size), *(f"{each:.1f}" for each in cells)])
    table(["sources", "CPU, ms", "µs a source", "memory, MB", "kB a source"], rows)


def write_project(root, size):
    names = [f"part{number}" for number in range(size // PER_LIBRARY)]
    lines = ['[project]\nname = "large"\nversion = "1"\n[tool.cupola.targets]']
    lines.append(f'all = {{ kind = "executable", uses = {names} }}')
    for name in names:
        (root / name).mkdir()
        for number in range(PER_LIBRARY):
            (root / name / f"file{number}.cpp").touch()
        keys = f'sources = ["{name}/**/*.cpp"], public.include = ["{name}"]'
        files = 'files = [{ match = "*0.cpp", flags = ["-O1"] }]'
        lines.append(f'{name} = {{ kind = "static", {keys}, {files} }}')
    (root / "pyproject.toml").write_text("\n".join(lines))
    return root


def seconds_to_plan(root, size):
    started = time.process_time()
    workspace = Workspace(Document(root), {}, os.environ)
    project, settings = (
        ResolvedProject(workspace, Destination.WHEEL).project,
        workspace.facts.settings,
    )
    check_sources(project)
    steps = plan(project, find_toolchain(project, settings, os.environ, None, None), settings).steps
    assert len(steps) > size
    return time.process_time() - started


if __name__ == "__main__":
    main()
