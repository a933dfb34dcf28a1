"""Finds torch by its files: importing it takes seconds."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from cupola.model.arch import Arch
from cupola.model.errors import CupolaError
from cupola.model.project import Macro
from cupola.model.settings import variable
from cupola.model.toolchain import Torch
from cupola.probe.machine import destination_packages
from cupola.probe.packages import package_folder

NVCC_FLAGS = (
    "-D__CUDA_NO_HALF_OPERATORS__",
    "-D__CUDA_NO_HALF_CONVERSIONS__",
    "-D__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "-D__CUDA_NO_HALF2_OPERATORS__",
    "--expt-relaxed-constexpr",
)
"""What torch's headers expect of nvcc."""
KEEPS_CUDA = ("/INCLUDE:?warp_size@cuda@at@@YAHXZ",) * (sys.platform == "win32")
"""MSVC's linker would drop torch's CUDA library from code that calls nothing of it."""
ROCM_FLAGS = ("-D__HIP_PLATFORM_AMD__=1", "-DUSE_ROCM=1", "-DHIPBLAS_V2")
"""What those of a ROCm build expect of every compiler."""
HIPCC_FLAGS = (
    "-DCUDA_HAS_FP16=1",
    "-D__HIP_NO_HALF_OPERATORS__=1",
    "-D__HIP_NO_HALF_CONVERSIONS__=1",
    "-DHIP_ENABLE_WARP_SYNC_BUILTINS=1",
)


def find_torch() -> Torch | None:
    """The torch that this interpreter would import."""
    root = package_folder("torch")
    return describe_torch(root) if root and (root / "version.py").is_file() else None


def find_torch_for_backend(environ: Mapping[str, str]) -> Torch | None:
    """The one that was named, the build environment's, or that of pip's destination."""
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
    asked = _search(root / "utils/cpp_extension.py", r"""['"](?:-std=)?c\+\+(\d\d)['"]""")
    required = _search(root / "include/ATen/ATen.h", r"__cplusplus < 20(\d\d)\d\dL")
    archs = _search(root / "include/ATen/cuda/CUDAConfig.h", r"code=sm_(\d+)")
    c10 = root / "lib/libc10.so"
    torch = Torch(
        root=root,
        version=_version(root, "__version__"),
        cuda=(int(cuda[1]), int(cuda[2])) if cuda else None,
        hip=bool(_version(root, "hip")),
        cxx11_abi=not c10.is_file() or b"St7__cxx1112basic_string" in c10.read_bytes(),
        standard=max(map(int, [*asked, *required]), default=17),
        minimum_standard=max(map(int, required), default=17),
        archs=tuple(sorted({Arch(int(number)) for number in archs})),
        has_sleef=(root / "lib/sleef.lib").is_file(),
    )
    return torch if torch.release >= (2, 9) else replace(torch, pybind11_tags=_pybind11_tags(torch))


def hip_version(torch: Torch) -> str:
    """Of the HIP that it was built with, if any."""
    return _version(torch.root, "hip")


def _version(root: Path, name: str) -> str:
    return "".join(_search(root / "version.py", rf"(?m)^{name}\b[^=\n]*= *['\"]([^'\"]+)"))


def _search(path: Path, pattern: str) -> list[str]:
    return re.findall(pattern, path.read_text("latin-1")) if path.is_file() else []


def _pybind11_tags(torch: Torch) -> tuple[Macro, ...]:
    """They are the parts of the key under which torch's own bindings keep their types."""
    library = torch.library_folder / "libtorch_python.so"
    key = rb"__pybind11_internals_v\d+(_gcc|_clang)(_lib(?:std)?cpp)(_cxxabi\d+)__"
    found = re.search(key, library.read_bytes()) if library.is_file() else None
    names = ("PYBIND11_COMPILER_TYPE", "PYBIND11_STDLIB", "PYBIND11_BUILD_ABI")
    tags = found.groups() if found else ()
    return tuple(Macro(name, f'"{tag.decode()}"') for name, tag in zip(names, tags, strict=False))
