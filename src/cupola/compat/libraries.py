"""Links what took the place of libraries that torch and CUDA once had."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from cupola.command.arguments import option_values, parse
from cupola.command.flags import libraries_of
from cupola.model.project import Target
from cupola.model.report import Note, repair_note
from cupola.model.toolchain import Toolchain

_TORCH_CPU = "c10 torch torch_cpu"
_TORCH_GPU = "c10_cuda torch_cuda c10_hip torch_hip"
# The first pattern that matches a whole name gives its successors. Those that exist are linked.
_SUCCESSORS = {
    r"caffe2|ATen(?:_cpu)?|TH|THS|THNN|c10d": _TORCH_CPU,
    r"caffe2_(?:gpu|hip)|ATen_cuda|THC|THCS|THCUNN|torch_cuda_c(?:u|pp)": _TORCH_GPU,
    r"_C": "torch_python",
    r"cublas_device": "cublas",
    r"nppi": "nppial nppicc nppidei nppif nppig nppim nppist nppisu nppitc",
    r"cudnn_(ops|cnn|adv)_(?:infer|train)": r"cudnn_\1",
    # NVIDIA's wheels have these as shared libraries alone.
    r"(cublas|cublasLt|cudnn|cufft|curand|cusolver|cusparse|nccl|nvrtc)_static": r"\1",
}
_FILE_NAMES = ("lib{}.so", "lib{}.a", "lib{}.dylib", "lib{}.dll.a", "{}.lib")


def with_successors(
    target: Target, root: Path, toolchain: Toolchain, built: Collection[str], note: Note
) -> Target:
    """Replaces a library that no folder has. `built` has the file names of earlier targets."""
    known = {name: found for name in libraries_of(target) if (found := _successors(name))}
    if not known:
        return target
    files = {*built, *_linkable_files(target, root, toolchain)}

    def exists(name: str) -> bool:
        return any(each.format(name) in files for each in _FILE_NAMES)

    replaced = {}
    for name, successors in known.items():
        if not exists(name) and (present := list(filter(exists, successors))):
            replaced[name] = present
            what = f"there is no library {name}, so its place is taken by {', '.join(present)}"
            note(repair_note(f"the link of {target.name}", what))
    return _replacing(target, replaced, toolchain) if replaced else target


def _successors(name: str) -> list[str]:
    matches = ((re.fullmatch(old, name), new) for old, new in _SUCCESSORS.items())
    return next((match.expand(new).split() for match, new in matches if match), [])


def _linkable_files(target: Target, root: Path, toolchain: Toolchain) -> set[str]:
    flags = (*target.inherited.link, *target.usage.flags.link)
    folders = [*target.usage.library_folders, *map(Path, option_values(flags, ["-L"]))]
    folders += [*toolchain.cxx.library_folders, *_torch_folder(toolchain)]
    files = set()
    if cuda := toolchain.cuda:
        folders += cuda.library_folders
        files = {f"{each.name.partition('.so')[0]}.so" for each in cuda.versioned_libraries}
    return files | {path.name for folder in folders for path in (root / folder).glob("*")}


def _replacing(target: Target, replaced: dict[str, list[str]], toolchain: Toolchain) -> Target:
    usage, link = target.usage, []
    for argument in parse(usage.flags.link):
        if argument.name == "-l" and argument.value in replaced:
            link += [f"-l{name}" for name in replaced[argument.value]]
        else:
            link += argument.words
    usage = replace(
        usage,
        libraries=tuple(new for name in usage.libraries for new in replaced.get(name, [name])),
        library_folders=(*usage.library_folders, *_torch_folder(toolchain)),
        flags=replace(usage.flags, link=tuple(link)),
    )
    return replace(target, usage=usage)


def _torch_folder(toolchain: Toolchain) -> Sequence[Path]:
    return [toolchain.torch.library_folder] if toolchain.torch else []
