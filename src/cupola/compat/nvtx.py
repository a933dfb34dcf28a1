"""Replaces NVTX's old library, which CUDA 12 dropped, with the headers that need no library."""

from __future__ import annotations

from dataclasses import replace

from cupola.command.flags import libraries_of
from cupola.model.project import Target
from cupola.model.report import Note, repair_note
from cupola.model.toolchain import Toolchain

_OLD_NVTX = "nvToolsExt"


def with_nvtx3(target: Target, toolchain: Toolchain, note: Note) -> Target:
    cuda, usage = toolchain.cuda, target.usage
    if not (cuda and cuda.version[0] >= 12 and _OLD_NVTX in libraries_of(target)):
        return target
    what = f"CUDA {cuda.release} has NVTX as headers, which are used in place of -l{_OLD_NVTX}"
    note(repair_note(f"the link of {target.name}", what))
    link = tuple(flag for flag in usage.flags.link if flag != f"-l{_OLD_NVTX}")
    # Debian's headers are in /usr/include, which is never among the toolkit's folders.
    homes = cuda.includes or (cuda.root / "include",)
    usage = replace(
        usage,
        includes=(*(each / "nvtx3" for each in homes), *usage.includes, *cuda.includes),
        libraries=(*(each for each in usage.libraries if each != _OLD_NVTX), "dl"),
        flags=replace(usage.flags, link=link),
    )
    return replace(target, usage=usage)
