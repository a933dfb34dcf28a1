"""Makes a build importable from the source tree on Windows, where few may make links."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path, PurePosixPath

from cupola.config.checks import is_loader
from cupola.config.resolved import ResolvedProject
from cupola.config.workspace import Workspace
from cupola.files.writing import content_of, write_file
from cupola.model.project import Kind
from cupola.pyproject.in_place import in_sources, in_the_way, placed_files, remove
from cupola.pyproject.loaders import module_loaders

_LISTING = ".cupola-copies"


def copied_files(workspace: Workspace) -> set[Path]:
    with suppress(FileNotFoundError):
        names = (workspace.build_dir / _LISTING).read_text("utf-8").splitlines()
        return {workspace.root / each for each in names}
    return set()


def copy(resolved: ResolvedProject) -> None:
    """Copies what was built, and after a whole build removes what the project no longer makes."""
    workspace, graph, layout = resolved.workspace, resolved.graph, resolved.layout
    files: dict[PurePosixPath, Path | bytes] = {**placed_files(resolved)}
    libraries = {place.name: path for place, path in files.items() if place.suffix == ".dll"}
    programs = [name for name in resolved.names if name in layout.places]
    programs = [name for name in programs if graph.kind(name) in (Kind.EXECUTABLE, Kind.TEST)]
    copies: dict[Path, Path | bytes] = {}
    if programs:
        # A program finds its DLLs beside it.
        beside = libraries | {layout.places[name].name: resolved.outputs[name] for name in programs}
        copies |= {workspace.build_dir / "bin" / name: path for name, path in beside.items()}
    if workspace.packages or any(map(layout.module, layout.places)):
        files |= module_loaders(resolved, resolved.names)
        copies |= {in_sources(workspace, place): source for place, source in files.items()}
    former, own = copied_files(workspace), {each.name for each in layout.places.values()}
    for path, source in copies.items():
        # The list goes with the build folder, but what has these names was built from this project.
        is_built = path.suffix == ".pyd" or path.name in own
        is_ours = path in former or is_built or is_loader(path)
        if path.exists() and not is_ours and path.read_bytes() != content_of(source):
            raise in_the_way(path)
    is_whole = set(layout.chosen) <= set(resolved.names)
    for path in (former - copies.keys()) if is_whole else ():
        if path.exists() and not path.is_relative_to(workspace.build_dir):
            remove(path, workspace)
    kept = sorted({*copies, *filter(Path.exists, former)})
    root = workspace.root
    names = (os.path.relpath(each, root) if each.drive == root.drive else each for each in kept)
    write_file(workspace.build_dir / _LISTING, "\n".join(map(str, names)).encode())
    for path, source in copies.items():
        write_file(path, content_of(source))
