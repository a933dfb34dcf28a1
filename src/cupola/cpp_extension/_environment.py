"""Finds the toolkit that a `setup.py` sees, from the variables as they are at each call."""

from __future__ import annotations

import glob
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from cupola.cpp_extension import _torch
from cupola.model.errors import CupolaError
from cupola.model.project import Language
from cupola.model.settings import Gpu, Variable, gpu_setting, variable
from cupola.model.toolchain import Cuda, Rocm
from cupola.probe.cuda import NoToolkitError, find_cuda, no_toolkit
from cupola.probe.rocm import NoRocmError, find_rocm, folders_of
from cupola.probe.torch import rocm_version

ROCM_NAMES = ("ROCM_HOME", "HIP_HOME", "IS_HIP_EXTENSION", "ROCM_VERSION")
_PATH_AT_START = os.environ.get("PATH", os.defpath)


def toolkit() -> Cuda | None:
    assigned, value = _torch.assigned_cuda_home()
    if _gpu() is Gpu.NONE or for_amd() or (assigned and not value):
        return None
    if assigned:
        return _find(Variable("the CUDA_HOME that setup.py assigned", str(value)))
    return _find(variable(os.environ, "CUDA_HOME", "CUDA_PATH"))


def toolkit_if_sound() -> Cuda | None:
    """A wrong `CUDA_HOME` is no obstacle to a build that has no CUDA code."""
    with suppress(CupolaError):
        return toolkit()
    return None


def required_toolkit() -> Cuda:
    if cuda := toolkit():
        return cuda
    if _gpu() is Gpu.NONE:
        raise NoToolkitError(
            "this project has CUDA code, but CUPOLA_GPU is none",
            fix="unset CUPOLA_GPU, or use the project's own switch for a CPU build",
        )
    raise no_toolkit(_torch.installed())


def cuda_home() -> str | None:
    """Returns None under a torch without CUDA, which tells projects to build for the CPU."""
    cuda = None if torch_lacks_cuda() else toolkit()
    if cuda is None and _gpu() is Gpu.CUDA:
        if torch_lacks_cuda():
            require_gpu_in_torch()
        required_toolkit()
    return str(cuda.root) if cuda else None


def for_amd() -> bool:
    """Returns whether what a project calls CUDA is HIP in this build."""
    torch = _torch.installed()
    return _gpu() is Gpu.HIP or bool(_gpu() is Gpu.AUTO and torch and torch.hip)


def required_rocm() -> Rocm:
    return _find_rocm(variable(os.environ, "ROCM_HOME", "ROCM_PATH", "HIP_PATH"))


def rocm_if_sound() -> Rocm | None:
    with suppress(CupolaError):
        return required_rocm() if for_amd() else None
    return None


def rocm_folders(name: str) -> tuple[Path, ...]:
    return folders_of(required_rocm(), name)


def rocm_names() -> dict[str, object]:
    """Returns the values of `ROCM_NAMES`, by which projects decide to build for ROCm."""
    rocm, torch = None, _torch.installed()
    if _gpu() is Gpu.HIP:
        if "torch" in sys.modules:
            require_gpu_in_torch()
        rocm = required_rocm()
    elif for_amd():
        with suppress(NoRocmError):
            rocm = required_rocm()
    version = rocm_version(torch) if torch and torch.hip else rocm.release if rocm else ""
    return {
        "ROCM_HOME": rocm and str(rocm.root),
        "HIP_HOME": rocm and str(rocm.root / "hip"),
        "IS_HIP_EXTENSION": bool(rocm),
        "ROCM_VERSION": tuple(map(int, version.split(".")[:2])) if version else None,
    }


def why_without_gpu(sources: Sequence[Path]) -> str:
    """Explains why no source is a CUDA file, if the sources' folders hold some."""
    if any(map(is_gpu_source, sources)):
        return ""
    here = Path.cwd()
    near = (each for each in sources if (here / each).drive == here.drive)
    inside = [Path(os.path.relpath(each, here)).parts for each in near]
    patterns = {
        f"{glob.escape(parts[0])}/**/*.cu" if len(parts) > 1 else "*.cu" for parts in inside
    }
    if not any(any(here.glob(each)) for each in patterns if not each.startswith("..")):
        return ""
    torch = _torch.installed()
    reason = "setup.py chose so; its switch is often FORCE_CUDA=1"
    if not variable(os.environ, "CUPOLA_ARCHS", "TORCH_CUDA_ARCH_LIST", "PYTORCH_ROCM_ARCH"):
        reason = "setup.py chose so, as many do where they see no GPU; CUPOLA_ARCHS shows it one"
    if _gpu() is Gpu.NONE:
        reason = "CUPOLA_GPU is none"
    elif for_amd():
        reason = reason if rocm_if_sound() else "ROCm was not found"
    elif torch and torch_lacks_cuda():
        reason = f"torch {torch.version} has no CUDA"
    elif toolkit_if_sound() is None:
        reason = "no CUDA toolkit was found; `cupola toolkit` fetches one"
    if _gpu() in (Gpu.CUDA, Gpu.HIP):
        raise CupolaError(
            f"CUPOLA_GPU is {_gpu().value}, but the project would be built without GPU support",
            evidence=[reason],
            fix="fix that, or unset CUPOLA_GPU",
        )
    return reason


def is_gpu_source(path: Path) -> bool:
    return Language.of(path) is Language.CUDA or path.suffix.lower() == ".hip"


def require_gpu_in_torch() -> None:
    torch = _torch.installed()
    if torch and for_amd() and not torch.hip:
        raise NoToolkitError(
            f"CUPOLA_GPU is hip, but torch {torch.version} was built without ROCm",
            evidence=[f"torch  {torch.root}"],
            fix="install a ROCm build of torch, or unset CUPOLA_GPU",
        )
    if torch and torch.hip and _gpu() is Gpu.NONE:
        required_toolkit()
    if torch and not (torch.cuda or for_amd()):
        raise NoToolkitError(
            f"this project has CUDA code, but torch {torch.version} was built without CUDA",
            evidence=[f"torch  {torch.root}"],
            fix="install a CUDA build of torch, or use the project's own switch for a CPU build",
        )


@cache
def _find(named: Variable | None) -> Cuda | None:
    return find_cuda({**os.environ, "PATH": _PATH_AT_START}, _torch.installed(), named)


@cache
def _find_rocm(_named: Variable | None) -> Rocm:
    return find_rocm(os.environ)


def _gpu() -> Gpu:
    """Reads the variable each time, since a `setup.py` may set it after importing Cupola."""
    return gpu_setting(os.environ)


def torch_lacks_cuda() -> bool:
    torch = _torch.installed()
    return bool(torch and not torch.cuda and "torch" in sys.modules)
