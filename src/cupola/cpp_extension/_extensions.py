"""Defines the functions with which a `setup.py` describes its modules."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from typing import Any, cast

from setuptools import Extension

from cupola.cpp_extension import _environment, _hip, _torch
from cupola.cpp_extension._paths import gpu_libraries, include_paths, library_paths
from cupola.model.errors import CupolaError
from cupola.model.toolchain import Torch

Sources = Iterable[str | os.PathLike[str]]


class TorchFreeExtension(Extension):
    """Gets none of torch's macros or its C++ standard, even where torch is installed."""


def CppExtension(name: str, sources: Sources, *args: Any, **kwargs: Any) -> Extension:
    """Describes a module that uses torch. Takes the arguments of `setuptools.Extension`."""
    if _torch.unsupported():
        return cast(Extension, _torch.original("CppExtension")(name, sources, *args, **kwargs))
    torch = _required_torch("CppExtension", "PyCPUExtension")
    extension = _extension(Extension, name, sources, *args, **kwargs)
    _add(extension, include_paths(), library_paths(), _torch_libraries(torch, extension))
    return extension


def CUDAExtension(name: str, sources: Sources, *args: Any, **kwargs: Any) -> Extension:
    """Describes a module that uses torch and CUDA. Also takes `dlink` and `dlink_libraries`."""
    if _torch.unsupported():
        return cast(Extension, _torch.original("CUDAExtension")(name, sources, *args, **kwargs))
    torch = _required_torch("CUDAExtension", "PyCudaExtension")
    _environment.require_gpu_in_torch()
    extension = _cuda_extension(Extension, name, sources, *args, **kwargs)
    libraries = [*_torch_libraries(torch, extension), *gpu_libraries()]
    _add(extension, include_paths("cuda"), library_paths("cuda"), libraries)
    return extension


def PyCPUExtension(
    name: str, sources: Sources, *args: Any, include_pybind11: bool = True, **kwargs: Any
) -> Extension:
    """Describes a pybind11 module without torch. Takes `setuptools.Extension`'s arguments."""
    extension = _extension(TorchFreeExtension, name, sources, *args, **kwargs)
    _add(extension, _pybind11() if include_pybind11 else [], [], [])
    return extension


def PyCudaExtension(
    name: str, sources: Sources, *args: Any, include_pybind11: bool = True, **kwargs: Any
) -> Extension:
    """Describes a `PyCPUExtension` that also links CUDA's runtime and defines `WITH_CUDA`."""
    extension = _cuda_extension(TorchFreeExtension, name, sources, *args, **kwargs)
    includes = (_pybind11() if include_pybind11 else []) + include_paths("cuda", False)
    # On Windows, nothing would tell the module where the runtime's DLL is.
    runtime = "cudart_static" if sys.platform == "win32" else gpu_libraries()[0]
    _add(extension, includes, library_paths("cuda", False), [runtime])
    if all(macro[0] != "WITH_CUDA" for macro in extension.define_macros):
        extension.define_macros = [*extension.define_macros, ("WITH_CUDA", None)]
    return extension


def _extension(
    kind: type[Extension], name: str, sources: Sources, /, *args: Any, **kwargs: Any
) -> Extension:
    if isinstance(sources, str | os.PathLike):
        sources = [sources]
    extension = kind(name, [os.fspath(each) for each in sources], *args, **kwargs)
    extension.language = "c++"
    return extension


def _cuda_extension(
    kind: type[Extension], name: str, sources: Sources, /, *args: Any, **kwargs: Any
) -> Extension:
    libraries = kwargs.pop("dlink_libraries", None) or []
    dlink = kwargs.pop("dlink", False) or libraries
    extension = _extension(kind, name, sources, *args, **kwargs)
    if dlink:
        given: Any = extension.extra_compile_args or {}
        flags = (
            dict(given) if isinstance(given, dict) else {"cxx": list(given), "nvcc": list(given)}
        )
        if _environment.for_amd():
            flags["nvcc"] = _hip.relocatable(flags.get("nvcc", ()))
            extension.libraries = [*extension.libraries, *libraries]
        else:
            folders = [*extension.library_dirs, *library_paths("cuda", kind is Extension)]
            flags["nvcc_dlink"] = [
                *flags.get("nvcc_dlink", ()),
                "-dlink",
                *(f"-L{folder}" for folder in folders),
                *(f"-l{library}" for library in libraries),
                "-dlto",
            ]
        vars(extension)["extra_compile_args"] = flags
    return extension


def _add(
    extension: Extension, includes: list[str], folders: list[str], libraries: list[str]
) -> None:
    # New lists, since projects pass one list to several extensions.
    extension.include_dirs = [*map(os.fspath, extension.include_dirs), *includes]
    extension.library_dirs = [*map(os.fspath, extension.library_dirs), *folders]
    extension.libraries = [*extension.libraries, *libraries]


def _torch_libraries(torch: Torch, extension: Extension) -> list[str]:
    if extension.py_limited_api and not torch.builder.limited_api_links_python:
        return list(torch.libraries)
    return [*torch.libraries, "torch_python"]


def _required_torch(function: str, alternative: str) -> Torch:
    if torch := _torch.installed():
        return torch
    raise CupolaError(
        f"{function} builds against torch, which is not installed in this environment",
        fix=f"install torch and build with `cupola install`, or use {alternative}",
    )


def _pybind11() -> list[str]:
    import pybind11

    return [pybind11.get_include()]
