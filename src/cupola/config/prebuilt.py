"""Libraries that a project links but does not compile: ready-made, or made by a command."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from cupola.binary.dynamic import needed_names, soname
from cupola.model.project import Usage


def files_in(folder: Path, usage: Usage, suffix: str) -> Iterator[Path]:
    """Where the libraries would be, if they were of this kind and in this folder."""
    for library in usage.libraries:
        file = library[1:] if library.startswith(":") else f"lib{library}{suffix}"
        path = Path(library) if "/" in library else folder / file
        if path.parent == folder and suffix in path.suffixes:
            yield path


def with_neighbours(library: Path) -> dict[str, Path]:
    """It and the libraries beside it that it needs, by the names that the loader asks for."""
    found = {soname(library): library}
    queue = [library]
    for each in queue:
        for name in needed_names(each):
            if name not in found and each.with_name(Path(name).name).is_file():
                found[name] = each.with_name(Path(name).name)
                queue.append(found[name])
    return found
