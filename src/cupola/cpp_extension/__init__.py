"""This package is a drop-in for `torch.utils.cpp_extension`, which also works without torch.

Any name that is not defined here comes from torch's own module.

The import alone changes nothing in the process. `_process` adjusts PATH and `sys.excepthook` once
the program turns out to be a `setup.py`: it has imported setuptools, or asks for more than `load`.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from cupola.cpp_extension import _environment, _process, _torch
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
    from cupola.cpp_extension._command import BuildExtension
    from cupola.cpp_extension._extensions import (
        CppExtension,
        CUDAExtension,
        PyCPUExtension,
        PyCudaExtension,
    )
    from cupola.cpp_extension._paths import include_paths, library_paths

    CUDA_HOME: str | None


def __getattr__(name: str) -> Any:
    if not name.startswith("__"):
        _process.prepare_for_setup()
    if name == "CUDA_HOME":
        return _environment.cuda_home()
    if name in _environment.ROCM_NAMES and not _torch.unsupported():
        return _environment.rocm_names()[name]
    return _torch.replacement(name) or _torch.attribute(name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_torch.MODULE_OF})


if "setuptools" in sys.modules:
    _process.prepare_for_setup()
