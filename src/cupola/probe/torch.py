"""Finds torch by its files: importing it takes seconds."""

from __future__ import annotations

import mmap
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cupola.model.arch import Arch
from cupola.model.errors import CupolaError
from cupola.model.project import Macro
from cupola.model.settings import variable
from cupola.model.toolchain import Torch
from cupola.probe.machine import destination_packages
from cupola.probe.packages import package_folder
from cupola.probe.torch_builder import read_builder

KEEPS_CUDA = ("/INCLUDE:?warp_size@cuda@at@@YAHXZ",) if sys.platform == "win32" else ()
"""MSVC's linker would drop torch's CUDA library from code that calls nothing of it."""
# c10::Error(SourceLocation, std::string), which every module calls. `Ss` is the old ABI's string.
_OLD_ABI_SYMBOL = rb"_ZN3c105ErrorC[12]ENS_14SourceLocationESs"
_PYBIND11_KEY = rb"__pybind11_internals_v\d+(_gcc|_clang)(_lib(?:std)?cpp)(_cxxabi\d+)__"
_PYBIND11_MACROS = ("PYBIND11_COMPILER_TYPE", "PYBIND11_STDLIB", "PYBIND11_BUILD_ABI")
# What `torch._C._cuda_getArchFlags` returns, as in "gfx90a gfx942:xnack- gfx11-generic".
_AMD_ARCH_LIST = rb"gfx\d[\w:+-]+(?: gfx\d[\w:+-]+)*(?=\0)"


def find_torch() -> Torch | None:
    """Finds the torch that this interpreter would import."""
    root = package_folder("torch")
    return describe_torch(root) if root and (root / "version.py").is_file() else None


def find_torch_for_backend(environ: Mapping[str, str]) -> Torch | None:
    """Finds the torch that `CUPOLA_TORCH` names, the build environment's, or the destination's."""
    if named := variable(environ, "CUPOLA_TORCH"):
        place = Path(os.path.expanduser(named.value)).absolute()
        for root in (place, place / "torch", *place.glob("lib/python*/site-packages/torch")):
            if (root / "version.py").is_file() and (root / "include").is_dir():
                return describe_torch(root)
        raise CupolaError(
            f"CUPOLA_TORCH is {named.value!r}, which is not the folder of an installed torch",
            fix='set it to what `python -c "import torch; print(torch.__path__[0])"` prints',
        )
    roots = (folder / "torch" for folder in destination_packages())
    found = (describe_torch(root) for root in roots if (root / "version.py").is_file())
    return find_torch() or next(found, None)


def describe_torch(root: Path) -> Torch:
    cuda = re.match(r"(\d+)\.(\d+)", _version(root, "cuda"))
    hip = bool(_version(root, "hip"))
    builder, shared_include = read_builder(root), _shared_include(root)
    headers = shared_include or root / "include"
    required = _search(headers / "ATen/ATen.h", r"__cplusplus < 20(\d\d)\d\dL")
    minimum_standard = max(map(int, required), default=17)
    archs = _search(headers / "ATen/cuda/CUDAConfig.h", r"code=sm_(\d+)")
    return Torch(
        root=root,
        version=_version(root, "__version__"),
        cuda=(int(cuda[1]), int(cuda[2])) if cuda else None,
        hip=hip,
        cxx11_abi=_has_cxx11_abi(root),
        standard=max(builder.standard, minimum_standard),
        minimum_standard=minimum_standard,
        archs=tuple(sorted({Arch(int(number)) for number in archs})),
        pybind11_tags=_pybind11_tags(root) if builder.defines_pybind11_tags else (),
        has_sleef=(root / "lib/sleef.lib").is_file(),
        builder=builder,
        amd_archs=_amd_archs(root) if hip else (),
        shared_include=shared_include,
    )


def hip_version(torch: Torch) -> str:
    """Returns the version of the HIP that torch was built with, if any."""
    return _version(torch.root, "hip")


def rocm_version(torch: Torch) -> str:
    """Returns the version that torch's builder gives as `ROCM_VERSION`."""
    own = _version(torch.root, "rocm") if torch.builder.reports_rocm_release else ""
    return own or hip_version(torch)


def _shared_include(root: Path) -> Path | None:
    """Finds the headers where conda-forge moves them. Its earlier builds leave links to some."""
    own = root / "include/ATen"
    if own.is_dir() and not own.is_symlink():
        return None
    prefixes = (each for each in root.resolve().parents if (each / "conda-meta").is_dir())
    folders = (prefix / name for prefix in prefixes for name in ("include", "Library/include"))
    return next((each for each in folders if (each / "ATen").is_dir()), None)


def _has_cxx11_abi(root: Path) -> bool:
    """Reads the ABI that torch states for CMake (up to 2.7), or else that its symbols show."""
    config = root / "share/cmake/Torch/TorchConfig.cmake"
    if stated := _search(config, r"-D_GLIBCXX_USE_CXX11_ABI=([01])"):
        return stated[0] == "1"
    return not _search_library(root, "c10", _OLD_ABI_SYMBOL)


def _pybind11_tags(root: Path) -> tuple[Macro, ...]:
    """Returns the parts of the key under which torch's own bindings keep their types."""
    keys = _search_library(root, "torch_python", _PYBIND11_KEY)
    tags = zip(_PYBIND11_MACROS, keys[0], strict=True) if keys else ()
    return tuple(Macro(name, f'"{tag.decode()}"') for name, tag in tags)


def _amd_archs(root: Path) -> tuple[str, ...]:
    """Takes the longest arch list in the library. The others are tests for one kind of GPU."""
    found = _search_library(root, "torch_python", _AMD_ARCH_LIST)
    lists = [each.decode().split() for each in found]
    longest = max(map(len, lists), default=0)
    return tuple(dict.fromkeys(arch for each in lists if len(each) == longest for arch in each))


def _version(root: Path, name: str) -> str:
    return "".join(_search(root / "version.py", rf"(?m)^{name}\b[^=\n]*= *['\"]([^'\"]+)"))


def _search(path: Path, pattern: str) -> list[str]:
    return re.findall(pattern, path.read_text("latin-1")) if path.is_file() else []


def _search_library(root: Path, name: str, pattern: bytes) -> list[Any]:
    for path in (root / f"lib/lib{name}.so", root / f"lib/lib{name}.dylib"):
        if path.is_file() and path.stat().st_size:
            with (
                path.open("rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
            ):
                return re.findall(pattern, data)
    return []
