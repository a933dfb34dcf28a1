"""A drop-in for `torch.utils.cpp_extension`, which also works without torch.

Any name that is not defined here comes from torch's own module.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from cupola.cpp_extension import _environment, _torch
from cupola.cpp_extension._command import BuildExtension
from cupola.cpp_extension._extensions import (
    CppExtension,
    CUDAExtension,
    PyCPUExtension,
    PyCudaExtension,
    include_paths,
    library_paths,
)
from cupola.cpp_extension._jit import _jit_compile as _jit_compile
from cupola.cpp_extension._jit import load, load_inline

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
    CUDA_HOME: str | None


def __getattr__(name: str) -> Any:
    if name == "CUDA_HOME":
        return _environment.cuda_home()
    if name in _environment.ROCM_NAMES and not _torch.unsupported():
        return _environment.rocm_names()[name]
    return _torch.attribute(name)


_torch.offered.update(
    (name, globals()[name])
    for name in (*__all__, "_jit_compile")
    if name != "CUDA_HOME" and not name.startswith("Py")
)
_environment.hide_tracebacks()
_environment.prepare_path()
