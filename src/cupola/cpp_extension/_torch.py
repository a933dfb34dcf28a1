"""Overlays torch's own `cpp_extension` module, borrows from it, and notices patches to it."""

from __future__ import annotations

import importlib
import inspect
import os
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from types import FunctionType, ModuleType
from typing import Any

from cupola.model.project import LanguageFlags
from cupola.model.toolchain import TorchBuilder
from cupola.probe.torch import find_torch

REAL = "torch.utils.cpp_extension"
OURS = "cupola.cpp_extension"

installed = cache(find_torch)

_MSVC_WARNINGS = (4018, 4067, 4068, 4190, 4244, 4251, 4267, 4275, 4624, 4819)
_NVCC_WARNINGS = (
    "base_class_has_different_dll_interface",
    "dll_interface_conflict_dllexport_assumed",
    "dll_interface_conflict_none_assumed",
    "field_without_dll_interface",
)
MODULE_OF = {
    "BuildExtension": "_command",
    "CppExtension": "_extensions",
    "CUDAExtension": "_extensions",
    "PyCPUExtension": "_extensions",
    "PyCudaExtension": "_extensions",
    "include_paths": "_paths",
    "library_paths": "_paths",
    "load": "_jit",
    "load_inline": "_jit",
    "_jit_compile": "_jit",
}
"""This maps each of Cupola's own names to the module that defines it."""
_originals: dict[str, object] = {}
_placed: dict[str, object] = {}


def builder() -> TorchBuilder:
    torch = installed()
    return torch.builder if torch else TorchBuilder()


@cache
def _defaults() -> dict[str, object]:
    """Returns the settings of torch's module, as they are before a project changes them."""
    return {
        "COMMON_NVCC_FLAGS": list(builder().nvcc_flags),
        "COMMON_HIP_FLAGS": list(builder().rocm_flags),
        "COMMON_HIPCC_FLAGS": list(builder().hipcc_flags),
        "IS_WINDOWS": sys.platform == "win32",
        "IS_MACOS": sys.platform == "darwin",
        "IS_LINUX": sys.platform == "linux",
        "CUDNN_HOME": os.environ.get("CUDNN_HOME") or os.environ.get("CUDNN_PATH"),
    }


def real() -> ModuleType:
    return importlib.import_module(REAL)


def replacement(name: str) -> Any:
    """Returns Cupola's version or None, importing it late since setuptools would slow `load`."""
    home = MODULE_OF.get(name)
    return home and getattr(importlib.import_module(f"{OURS}.{home}"), name)


def attribute(name: str) -> Any:
    """Looks up a name that Cupola leaves to torch."""
    if installed() and not name.startswith("__"):
        return getattr(real(), name)
    if name in _defaults():
        return _defaults()[name]
    raise AttributeError(f"{OURS} has no {name!r}; torch's names need torch to be installed")


def current(name: str) -> Any:
    """Returns a setting as the project has left it, without importing torch for it."""
    ours = vars(sys.modules[OURS])
    if name in ours:
        return ours[name]
    return getattr(sys.modules.get(REAL), name, _defaults()[name])


def original(name: str) -> Any:
    """Returns what torch's module had under a name before any overlay."""
    return _originals.get(name) or attribute(name)


def bound(name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> dict[str, Any]:
    """Names the arguments, whose order in torch's function differs between versions."""
    found = inspect.signature(original(name)).bind(*args, **kwargs)
    found.apply_defaults()
    return dict(found.arguments)


def overlay(module: ModuleType, names: Mapping[str, object]) -> None:
    for name, value in names.items():
        _originals.setdefault(name, getattr(module, name))
        setattr(module, name, value)
    _placed.update(names)


def assigned_cuda_home() -> tuple[bool, object]:
    """Returns whether the project has set `CUDA_HOME` on either module, and to what."""
    ours = vars(sys.modules[OURS])
    if "CUDA_HOME" in ours:
        return True, ours["CUDA_HOME"]
    if "CUDA_HOME" in _placed:
        value = sys.modules[REAL].CUDA_HOME
        return value != _placed["CUDA_HOME"], value
    return False, None


def replaced_functions() -> dict[str, object]:
    """Returns the project's replacements for torch's functions, on either module."""
    assigned = {
        name: value
        for name, value in vars(sys.modules[OURS]).items()
        if callable(value) and not name.startswith(("__", "Py")) and name != "Any"
        if replacement(name) is not value
    }
    if assigned and installed():
        assigned = {name: value for name, value in assigned.items() if hasattr(real(), name)}
    if module := sys.modules.get(REAL):
        for name in _defined_functions(module):
            value = getattr(module, name, None)
            is_ours = value is replacement(name) or value is _placed.get(name)
            if not ((value and is_ours) or _is_torchs(value, name, module)):
                assigned[name] = value
    return assigned if installed() else {}


@cache
def _defined_functions(module: ModuleType) -> list[str]:
    with open(str(module.__file__), "rb") as source:
        lines = [line for line in source if line.startswith(b"def ") and b"def __" not in line]
    return [line[4:].partition(b"(")[0].decode() for line in lines]


def _is_torchs(value: object, name: str, module: ModuleType) -> bool:
    # A decorator of torch's own may stand around it; a project's wrapper is defined elsewhere.
    if not isinstance(value, FunctionType):
        return False
    decorated = hasattr(value, "__deprecated__")
    return value.__name__ == name and (decorated or value.__globals__ is vars(module))


def platform_flags() -> LanguageFlags:
    """Returns flags that silence what MSVC and nvcc have to say of torch's own headers."""
    if sys.platform != "win32":
        return LanguageFlags()
    host = tuple(f"/wd{each}" for each in _MSVC_WARNINGS)
    cuda = [("-Xcompiler", each) for each in host]
    cuda += [("-Xcudafe", f"--diag_suppress={each}") for each in _NVCC_WARNINGS]
    return LanguageFlags(host, host, tuple(word for pair in cuda for word in pair))


def unsupported() -> str:
    """Says why torch's own builder must do all the work on this machine, if it must."""
    torch = installed()
    is_elsewhere = torch and torch.hip and sys.platform != "linux"
    return "Cupola builds for ROCm only on Linux" if is_elsewhere else ""
