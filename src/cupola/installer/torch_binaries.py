"""Finds binaries that may have been built against another torch, which pip can't tell."""

import json
import re
import zipfile
from importlib import metadata
from pathlib import Path
from typing import IO

from cupola.installer.metadata import Metadata
from cupola.installer.pins import is_exact
from cupola.model.toolchain import BUILT_FOR_TORCH

_BINARIES = (".so", ".pyd")
# What TORCH_CHECK and TORCH_LIBRARY call. A module for torch's stable ABI calls none of these.
_TORCH_CALL = re.compile(rb"_ZN(?:3c106detail14torchCheckFail|3c105ErrorC|5torch7LibraryC)")
_BUILT_FOR = re.compile(BUILT_FOR_TORCH.encode() + rb"(\d+_\d+)_")
# An ELF file has the names of its dynamic symbols near its start, before gigabytes of GPU code.
_BYTES_SEARCHED = 16 << 20


def is_for_unknown_torch(wheel: Path) -> bool:
    """Returns whether a wheel calls torch's C++ library without saying which torch it is for."""
    about = Metadata.of_wheel(wheel)
    if not _mentions_torch(about) or _names_its_torch(about):
        return False
    with zipfile.ZipFile(wheel) as archive:
        members = (name for name in archive.namelist() if name.endswith(_BINARIES))
        return any(_TORCH_CALL.search(_start(archive.open(name))) for name in members)


def is_outdated(name: str, torch: str, *, if_unknown: bool) -> bool:
    """Returns whether an installed project has a module for another release than this `torch`.

    Only the modules that Cupola built say what they are for. `if_unknown` counts for the others.
    """
    installed = metadata.distribution(name)
    release = "_".join(torch.split(".")[:2]).encode()
    binaries = (file for file in installed.files or () if file.suffix in _BINARIES)
    for path in filter(Path.is_file, (Path(file.locate()) for file in binaries)):
        start = _start(path.open("rb"))
        if built_for := _BUILT_FOR.search(start):
            return built_for[1] != release
        if if_unknown and _TORCH_CALL.search(start):
            return not _names_its_torch(Metadata(installed.read_text("METADATA") or ""))
    return False


def is_from_own_source(name: str) -> bool:
    """Returns whether an installed project came from a folder or a repository, and no index."""
    origin = json.loads(metadata.distribution(name).read_text("direct_url.json") or "{}")
    return "dir_info" in origin or "vcs_info" in origin


def _mentions_torch(about: Metadata) -> bool:
    """This spares the search of large wheels that have nothing to do with torch."""
    return about.name != "torch" and "torch" in about.text.lower()


def _names_its_torch(about: Metadata) -> bool:
    """A local version, as in `2.1.2+pt24cu121`, is from an index that was chosen for a torch."""
    on_torch = [each for each in about.requirements.values() if each.name.lower() == "torch"]
    return "+" in about.version or any(map(is_exact, on_torch))


def _start(file: IO[bytes]) -> bytes:
    with file:
        return file.read(_BYTES_SEARCHED)
