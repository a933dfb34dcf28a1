"""Makes up for the libraries that a toolkit lacks, or has under names that no linker seeks."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from cupola.command.flags import option_values
from cupola.model.project import Language, Target
from cupola.model.report import Note
from cupola.model.steps import SCRATCH, Action, Step
from cupola.model.toolchain import Cuda, Toolchain

LINK_NAMES = "libraries"
DRIVER_STUB = f"{LINK_NAMES}/libcuda.so"
_OLD_NVTX = "nvToolsExt"


def libraries_of(target: Target) -> tuple[str, ...]:
    return (*target.usage.libraries, *option_values(target.usage.flags.link, ["-l"]))


def uses_cuda(target: Target) -> bool:
    return any(
        name.startswith(("cu", "nv", "nccl")) and name != "curl" for name in libraries_of(target)
    ) or any(target.language(source) is Language.CUDA for source in target.sources)


def link_names(build_folder: Path, cuda: Cuda | None) -> tuple[tuple[Path, Path], ...]:
    """Links that give the libraries from wheels the names that a linker looks for."""
    return tuple(
        (build_folder / LINK_NAMES / f"{each.name.partition('.so')[0]}.so", each)
        for each in (cuda.versioned_libraries if cuda else ())
    )


def driver_stub_step(build_folder: Path, toolchain: Toolchain) -> Step:
    """A libcuda to link against. No run path leads to it, so only the real driver is loaded."""
    source = "".join(f"void {name}(void) {{}}\n" for name in toolchain.driver_functions)
    written = f"{SCRATCH}/libcuda.so"
    flags = ("-shared", "-fPIC", "-nostdlib", "-Wl,-soname=libcuda.so.1", "-x", "c")
    return Step(
        Action.LINK,
        "libcuda stub",
        "a stub of libcuda",
        argv=(*toolchain.cxx.command, *flags, f"{SCRATCH}/stub.c", "-o", written),
        output=build_folder / DRIVER_STUB,
        written=written,
        tools=toolchain.cxx.identity,
        scratch_files=(("stub.c", source),),
    )


def with_nvtx3(target: Target, toolchain: Toolchain, note: Note) -> Target:
    """From CUDA 12, NVTX's old library gives way to headers that need none."""
    cuda, usage = toolchain.cuda, target.usage
    if not (cuda and cuda.version[0] >= 12 and _OLD_NVTX in libraries_of(target)):
        return target
    note(f"CUDA {cuda.release} has NVTX as headers alone, which are used in place of -l{_OLD_NVTX}")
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
