"""Reads a target's sources for the few failures that are too costly to wait for."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from cupola.command.arguments import option_values
from cupola.command.options import INCLUDE_FOLDERS
from cupola.compat.kernel_stubs import find_foreign_kernel
from cupola.compat.lerp import find_own_lerp
from cupola.compat.own_files import OwnFiles
from cupola.model.project import Language, Target


def with_failures_foreseen(root: Path, target: Target) -> Target:
    flags = (*target.usage.flags.cxx, *target.usage.flags.cuda)
    folders = (*map(str, target.usage.includes), *option_values(flags, INCLUDE_FOLDERS))
    files = OwnFiles(root, folders)
    sources = [str(each) for each in target.sources if target.language(each)]
    for_nvcc = [str(each) for each in target.sources if target.language(each) is Language.CUDA]
    return replace(
        target,
        own_lerp=find_own_lerp(files.reached_from(sources)),
        foreign_kernel=find_foreign_kernel(files.reached_from([each]) for each in for_nvcc),
    )
