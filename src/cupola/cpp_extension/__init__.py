"""A drop-in for `torch.utils.cpp_extension`, which also works without torch.

Any name that is not defined here comes from torch's own module.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from cupola.cpp_extension import _environment, _torch
from cupola.cpp_extension._jit import _jit_compile as _jit_compile
from cupola.cpp_extension._jit import load, load_inline
from cupola.cpp_extension._paths import include_paths, library_paths

__all__ = [
    "CUDA_HOME",
    "BuildExtension",
    "CUDAExtension",
    "CppExtension",
    "PyCPUExtension",
    "PyCudaExtension",
    "include_paths",
    "library_paths",
    "load",
    "load_inline",
]

if TYPE_CHECKING:
    from cupola.cpp_extension._command import BuildExtension
    from cupola.cpp_extension._extensions import (
        CppExtension,
        CUDAExtension,
        PyCPUExtension,
        PyCudaExtension,
    )

    CUDA_HOME: str | None


def __getattr__(name: str) -> Any:
    if name == "CUDA_HOME":
        return _environment.cuda_home()
    if name in _environment.ROCM_NAMES and not _torch.unsupported():
        return _environment.rocm_names()[name]
    return _torch.offered(name) or _torch.attribute(name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_torch.HOMES})


_environment.hide_tracebacks()
_environment.prepare_path()
