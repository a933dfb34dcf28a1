"""Finds the built-in dependencies: torch, CUDA and ROCm libraries, Python, bindings and OpenMP."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from packaging.specifiers import SpecifierSet

from cupola.config.facts import MachineFacts
from cupola.model.errors import CupolaError
from cupola.model.project import LanguageFlags, Macro, Usage
from cupola.model.system import System
from cupola.model.toolchain import Cuda, Rocm, Torch
from cupola.probe import packages
from cupola.probe.apple import find_openmp
from cupola.probe.rocm import folders_of
from cupola.probe.torch import KEEPS_CUDA


@dataclass(frozen=True)
class _CudaLibrary:
    header: str
    libraries: tuple[str, ...]
    wheel: str
    """NVIDIA ships the library in this PyPI package."""


_CUDA = {
    "cudart": _CudaLibrary("cuda_runtime.h", ("cudart",), "cuda-toolkit[cudart]"),
    "cudart-static": _CudaLibrary("cuda_runtime.h", ("cudart_static",), "cuda-toolkit[cudart]"),
    "driver": _CudaLibrary("cuda.h", ("cuda",), "cuda-toolkit[cudart]"),
    "cublas": _CudaLibrary("cublas_v2.h", ("cublas",), "cuda-toolkit[cublas]"),
    "cublaslt": _CudaLibrary("cublasLt.h", ("cublasLt",), "cuda-toolkit[cublas]"),
    "cufft": _CudaLibrary("cufft.h", ("cufft",), "cuda-toolkit[cufft]"),
    "curand": _CudaLibrary("curand.h", ("curand",), "cuda-toolkit[curand]"),
    "cusolver": _CudaLibrary("cusolverDn.h", ("cusolver",), "cuda-toolkit[cusolver]"),
    "cusparse": _CudaLibrary("cusparse.h", ("cusparse",), "cuda-toolkit[cusparse]"),
    "nvrtc": _CudaLibrary("nvrtc.h", ("nvrtc",), "cuda-toolkit[nvrtc]"),
    "nvtx": _CudaLibrary("nvtx3/nvToolsExt.h", (), "cuda-toolkit[nvtx]"),
    "cudnn": _CudaLibrary("cudnn.h", ("cudnn",), "nvidia-cudnn-cu{major}"),
    "nccl": _CudaLibrary("nccl.h", ("nccl",), "nvidia-nccl-cu{major}"),
}
_GPU = {"runtime": "cudart", "rtc": "nvrtc", "tx": "nvtx", "ccl": "nccl"}
_GPU |= {name: f"cu{name}" for name in ("blas", "blaslt", "dnn", "fft", "rand", "solver", "sparse")}
_ROCM = {name: (f"hip{name}/hip{name}.h", f"hip{name}") for name in _GPU}
_ROCM |= {
    "runtime": ("hip/hip_runtime_api.h", "amdhip64"),
    "rtc": ("hip/hiprtc.h", "hiprtc"),
    "tx": ("roctracer/roctx.h", "roctx64"),
    "ccl": ("rccl/rccl.h", "rccl"),
    "dnn": ("miopen/miopen.h", "MIOpen"),
}
"""Maps each `gpu.NAME` to its ROCm header and library."""
_PREFIXES = ("pkg-config:", "python:")

CUDA_LIBRARIES = frozenset(
    ["nvToolsExt", *(name for each in _CUDA.values() for name in each.libraries)]
)
TORCHES = frozenset(["torch", "torch.stable"])
PYTHONS = frozenset(["python-headers", "libpython", "pybind11", "nanobind"])
BUILT_IN = (
    *sorted(TORCHES | PYTHONS),
    "openmp",
    *(f"cuda.{name}" for name in _CUDA),
    *(f"gpu.{name}" for name in _GPU),
    *(f"{prefix}NAME" for prefix in _PREFIXES),
)


def built_in_name(text: str) -> str:
    """Returns the canonical spelling of a built-in dependency, or "" if the text names none."""
    head, colon, rest = (part.strip() for part in text.partition(":"))
    name = head.lower().replace("_", "-") + colon
    if colon:
        return name + rest if name in _PREFIXES and rest else ""
    return name if name in BUILT_IN else ""


def has_python(names: Iterable[str]) -> bool:
    return any(name in PYTHONS or name.startswith("python:") for name in names)


class MissingDependencyError(CupolaError):
    def __init__(self, what: str, fix: str, *evidence: str) -> None:
        message = f"this project uses {what}, which was not found"
        super().__init__(message, evidence=evidence, fix=fix)


class Dependencies:
    def __init__(self, facts: MachineFacts) -> None:
        self.facts = facts
        self.asked_programs = False
        """Is true once an answer has come from a program whose inputs are unknown."""
        self._find_once = cache(self._find)

    def is_found(self, name: str) -> bool:
        name = built_in_name(name)
        if name.startswith("cuda.") and not self.facts.cuda:
            return False
        if name.startswith("gpu.") and self.facts.gpu == "none":
            return False
        if name in TORCHES and not self.facts.has_suitable_torch:
            return False
        try:
            self._find_once(name)
        except MissingDependencyError:
            return False
        return True

    def usage(self, names: Collection[str], *, python: bool, cuda: bool, abi3: bool) -> Usage:
        """Returns the usage of `names`, plus what Python's API or CUDA code implies."""
        names = list(names)
        on_gpu = any(name.startswith("gpu.") for name in names)
        cuda = cuda or any(name.startswith("cuda.") for name in names)
        cuda = cuda or (on_gpu and bool(self.facts.cuda))
        if not TORCHES.isdisjoint(names):
            # Types pass between a module and torch only through torch's own copy of pybind11.
            if (self.torch().includes[0] / "pybind11").is_dir():
                names = [name for name in names if name != "pybind11"]
            if on_gpu and self.facts.rocm and self.torch().hip:
                names.append("torch.hip")
            if cuda:
                names.append("torch.cuda")
            if python and "torch" in names and not abi3:
                names.append("torch.python")
        if python:
            names.append("python-headers")
        if cuda:
            names.append("cuda.cudart")
        if "cuda.cudart-static" in names:
            names = [name for name in names if name not in ("cuda.cudart", "gpu.runtime")]
        return Usage.joined(*map(self._find_once, dict.fromkeys(names)))

    def torch(self) -> Torch:
        if torch := self.facts.required_torch():
            return torch
        raise MissingDependencyError(
            "torch", "pip install torch, or set CUPOLA_TORCH to its folder"
        )

    def stable_target(self) -> tuple[int, ...]:
        """Returns the oldest torch that code for the stable ABI must run on."""
        wanted = SpecifierSet(self.facts.config.requires.torch or "")
        oldest = [each.version for each in wanted if each.operator in (">=", "==", "~=")]
        numbers = [tuple(map(int, re.findall(r"\d+", f"{each}.0")[:2])) for each in oldest]
        return max(numbers, default=self.torch().release)

    def _find(self, name: str) -> Usage:
        kind, _, rest = re.split(r"([.:]|$)", name, maxsplit=1)
        if kind == "torch":
            return self._torch(rest)
        if kind == "cuda":
            return self._cuda(self.facts.required_cuda(f"this project uses {name}"), rest)
        if kind == "gpu" and self.facts.rocm:
            return self._rocm(self.facts.rocm, rest)
        if kind == "gpu":
            return self._cuda(self.facts.cuda, _GPU[rest]) if self.facts.cuda else Usage()
        if kind in ("pybind11", "nanobind"):
            return Usage(includes=(self.package(kind) / "include",))
        if kind == "python-headers":
            return Usage(includes=packages.python_includes())
        self.asked_programs |= kind in ("pkg-config", "python")
        try:
            if kind == "pkg-config":
                return packages.from_pkg_config(rest, self.facts.environ)
            if kind == "python":
                return packages.from_python_package(rest, self.facts.environ)
            if kind == "libpython":
                return packages.libpython()
            if self.facts.system is System.MACOS:
                torch = self.facts.torch if self.facts.names_torch else None
                return find_openmp(self.facts.environ, torch)
            packages.check_openmp(self.facts.compiler, self.facts.environ)
        except CupolaError as error:
            raise MissingDependencyError(name, error.fix, error.message, *error.evidence) from None
        return Usage()

    def package(self, name: str) -> Path:
        if folder := packages.package_folder(name):
            return folder
        raise MissingDependencyError(name, f"pip install {name}")

    def _torch(self, part: str) -> Usage:
        torch = self.torch()
        if part == "hip":
            common = torch.builder.rocm_flags
            flags = LanguageFlags(common, common, hip=(*common, *torch.builder.hipcc_flags))
            return Usage(flags=flags, libraries=("c10_hip", "torch_hip"))
        usage = Usage(
            includes=torch.includes,
            flags=LanguageFlags(cuda=torch.builder.nvcc_flags),
            library_folders=(torch.library_folder,),
            run_folders=(str(torch.library_folder),),
        )
        if part == "cuda":
            return Usage(libraries=("c10_cuda", "torch_cuda"), flags=LanguageFlags(link=KEEPS_CUDA))
        if part == "python":
            return Usage(libraries=("torch_python",))
        if part != "stable":
            return replace(usage, macros=torch.pybind11_tags, libraries=torch.libraries)
        major, minor = self.stable_target()
        if min(torch.release, (major, minor)) < (2, 9):
            fix = 'use torch 2.9 or later, and set requires.torch to ">=2.9" or later'
            raise MissingDependencyError(
                "torch's stable ABI", fix, f"torch {torch.version}  {torch.root}"
            )
        target = Macro("TORCH_TARGET_VERSION", f"0x{major:02x}{minor:02x}000000000000")
        return replace(usage, macros=(target,), libraries=("torch", "torch_cpu"))

    def _rocm(self, rocm: Rocm, name: str) -> Usage:
        header, library = _ROCM[name]
        if not (rocm.root / "include" / header).is_file():
            fix = f"install ROCm's {library} development package"
            raise MissingDependencyError(f"gpu.{name}", fix, f"no {header} in {rocm.root}")
        # In older releases, hipRTC is a part of the runtime.
        rtc = (each for lib in ("lib*", "lib/*") for each in rocm.root.glob(f"{lib}/libhiprtc.so"))
        in_runtime = name == "runtime" or (name == "rtc" and not any(rtc))
        folders = folders_of(rocm, "lib")
        return Usage(
            includes=folders_of(rocm, "include"),
            macros=(Macro("__HIP_PLATFORM_AMD__"),),
            library_folders=folders,
            libraries=("amdhip64",) if in_runtime else (library, "amdhip64"),
            run_folders=tuple(map(str, folders)),
        )

    def _cuda(self, cuda: Cuda, name: str) -> Usage:
        library = _CUDA[name]
        folders = (*cuda.includes, *self.facts.compiler.includes)
        with_header = [folder for folder in folders if (folder / library.header).is_file()]
        if not with_header:
            wheel = library.wheel.format(major=cuda.version[0])
            if wheel.startswith("cuda-toolkit"):
                wheel += f"=={cuda.release}.*"
            fix = f'pip install "{wheel}", or add it to the toolkit in {cuda.root}'
            raise MissingDependencyError(f"cuda.{name}", fix, f"no {library.header} in {cuda.root}")
        system = {"nvtx": ("dl",), "cudart-static": ("dl", "rt")}.get(name, ())
        includes = (*cuda.includes, with_header[0] / "nvtx3") if name == "nvtx" else cuda.includes
        return Usage(includes=includes, libraries=(*library.libraries, *system))
