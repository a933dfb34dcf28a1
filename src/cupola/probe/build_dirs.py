"""Gives each checkout a build folder of its own, even where several are told to use the same one.

An in-place build links the source tree to its outputs, so two checkouts in one folder would import
each other's modules. The first to come has the folder itself, and each other one a folder in it.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path

from cupola.files.digests import name_digest
from cupola.files.writing import write_file

CLAIM_LOCK = ".cupola-checkout-lock"
_OWNER = ".cupola-checkout"


def own_build_dir(root: Path, named: Path) -> Path:
    """Returns the folder for this checkout, and writes nothing."""
    if _owner(named) in (None, root.resolve()):
        return named
    return named / "checkouts" / f"{root.name[:40]}-{name_digest(root.resolve())[:12]}"


def claim_build_dir(root: Path, folder: Path) -> bool:
    """Returns False if another checkout has it. The caller holds its `CLAIM_LOCK`."""
    root = root.resolve()
    if _owner(folder) not in (None, root):
        return False
    # A checkout that is moved or copied takes a build folder inside it along.
    name = os.path.relpath(root, folder) if folder.is_relative_to(root) else root
    if not (folder / _OWNER).exists():
        write_file(folder / _OWNER, os.fsencode(name))
    return True


def _owner(folder: Path) -> Path | None:
    with suppress(OSError, ValueError):
        return (folder / os.fsdecode((folder / _OWNER).read_bytes())).resolve()
    # A folder from before there were claims belongs to the checkout that built in it last.
    with suppress(OSError, ValueError, LookupError, TypeError):
        links = (folder / ".cupola-links").is_file()
        last = Path(json.loads((folder / "compile_commands.json").read_bytes())[0]["directory"])
        is_carried_along = (folder.parent / "pyproject.toml").is_file()
        if links and not is_carried_along:
            return last.resolve()
    return None
