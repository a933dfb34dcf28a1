"""Answers a project's questions about the machine. Nothing is probed until it is asked for."""

from __future__ import annotations

import platform
from collections.abc import Callable
from functools import cached_property

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cupola.config import keys
from cupola.config.forms import CPUS
from cupola.config.request import ProjectRequest
from cupola.model.arch import Arch
from cupola.model.errors import CupolaError
from cupola.model.settings import Gpu, Variable
from cupola.model.system import System
from cupola.model.toolchain import Compiler, Cuda, Rocm, Toolchain, Torch
from cupola.plan.archs import arch_flags, archs_of
from cupola.plan.hip import chosen_archs
from cupola.probe.compilers import find_cxx
from cupola.probe.cuda import find_cuda, no_toolkit
from cupola.probe.machine import find_gpus, find_python, find_system
from cupola.probe.rocm import find_rocm
from cupola.probe.suitable import Need, suitable
from cupola.probe.torch import find_torch_for_backend


def in_range(version: str, versions: str) -> bool:
    """Returns whether it is in range. A nightly or local build counts as its base release."""
    return SpecifierSet(versions).contains(Version(version).base_version)


class MachineFacts:
    def __init__(self, config: keys.Config, request: ProjectRequest, *, names_torch: bool) -> None:
        self.config = config
        self.request = request
        self.environ = request.environ
        self.settings = request.settings
        self.names_torch = names_torch
        """Is true if any target may use torch, which then constrains the choice of a toolkit."""
        self.notes: list[str] = []
        self.without_gpu = ""
        """Says why there is no GPU support, once something has asked whether there is."""
        self.system = find_system()
        self.cpu = CPUS.get(platform.machine().lower(), platform.machine())

    @cached_property
    def compiler(self) -> Compiler:
        found, requires = find_cxx(self.environ), self.config.requires
        ranges = {name: getattr(requires, name) for name in ("gcc", "clang", "msvc")}
        ranges["clang-cl"] = requires.clang if found.family == "clang-cl" else None
        given = {name: each for name, each in ranges.items() if each}
        need = Need("this project", given, is_known_to_toolkit=False)
        chosen = suitable(found, [need], self.environ, ["CXX"], self.notes.append)
        if chosen is not found:
            self.environ = {**self.environ, "CXX": str(chosen.program)}
        return chosen

    def check_compiler(self) -> None:
        requires = self.config.requires
        if requires.gcc or requires.clang or (requires.msvc and self.system is System.WINDOWS):
            self.compiler  # noqa: B018

    @cached_property
    def torch(self) -> Torch | None:
        return find_torch_for_backend(self.environ)

    @property
    def has_suitable_torch(self) -> bool:
        return bool(self.torch and in_range(self.torch.version, self.config.requires.torch or ""))

    def required_torch(self) -> Torch | None:
        if torch := self.torch:
            self._require("torch", torch.version, str(torch.root), "build again")
        return torch

    @cached_property
    def cuda(self) -> Cuda | None:
        """Returns the CUDA toolkit, or None if the build is for HIP or for the CPU alone."""
        if self.settings.gpu is Gpu.HIP:
            return None
        found = self._toolkit()
        if isinstance(found, Cuda):
            self._require("cuda", found.release, str(found.nvcc), "set CUDA_HOME to it")
            return found
        self.without_gpu, error = found
        if self.settings.gpu is Gpu.CUDA:
            raise error("CUPOLA_GPU is cuda")
        if self.config.gpu == "required":
            raise error("this project requires a GPU build")
        return None

    @property
    def cuda_if_asked_for(self) -> Cuda | None:
        """Returns the toolkit if it was already looked for, so a CPU project never probes one."""
        return self.cuda if "cuda" in vars(self) else None

    def required_cuda(self, why: str) -> Cuda:
        if self.cuda:
            return self.cuda
        found = self._toolkit()
        assert not isinstance(found, Cuda)
        raise found[1](why)

    @cached_property
    def rocm(self) -> Rocm | None:
        """Returns ROCm only if HIP was requested, since most CUDA code does not compile as HIP."""
        if self.settings.gpu is not Gpu.HIP:
            return None
        found = find_rocm(self.environ)
        self._require("hip", found.release, str(found.root), "set ROCM_PATH to it")
        return found

    @property
    def gpu(self) -> str:
        if self.rocm:
            return "hip"
        return "cuda" if self.cuda else "none"

    def own_archs(self, choice: keys.ArchChoice, where: str) -> Variable | None:
        """Returns the archs that a project or a target names for the GPU vendor of this build."""
        for_amd = self.settings.gpu is Gpu.HIP
        if isinstance(choice, keys.Archs):
            choice = choice.hip if for_amd else choice.cuda
        names = (each for each in keys.listed(choice) if for_amd or "gfx" not in each.lower())
        return Variable(where, text) if (text := " ".join(names)) else None

    @cached_property
    def amd_archs(self) -> list[str]:
        own = self.own_archs(self.config.archs, "tool.cupola.archs")
        if not self.rocm:
            return []
        torch = self.torch if self.names_torch else None
        return chosen_archs(self.rocm, self.settings, own, lambda _: None, torch)

    @cached_property
    def archs(self) -> list[Arch]:
        """Returns the NVIDIA archs that the project as a whole is built for."""
        if not self.cuda:
            return []
        torch = self.torch if self.names_torch else None
        gpus = find_gpus(self.cuda, self.environ)
        toolchain = Toolchain(self.compiler, find_python(), cuda=self.cuda, torch=torch, gpus=gpus)
        own = self.own_archs(self.config.archs, "tool.cupola.archs")
        flags = arch_flags([], toolchain, self.settings, lambda _: None, own)
        return archs_of(flags, toolchain)

    def _toolkit(self) -> Cuda | tuple[str, Callable[[str], CupolaError]]:
        """Returns the toolkit, or the reason for its absence and a function that makes an error."""
        torch = self.torch if self.names_torch else None
        evidence: tuple[str, ...] = ()
        if self.settings.gpu in (Gpu.NONE, Gpu.HIP):
            reason, fix = f"CUPOLA_GPU is {self.settings.gpu.value}", "unset CUPOLA_GPU"
        elif torch and not torch.cuda:
            reason, fix = f"torch {torch.version} has no CUDA", "install a CUDA build of torch"
        elif cuda := find_cuda(self.environ, torch):
            return cuda
        else:
            missing = no_toolkit(torch)
            reason, fix, evidence = "no CUDA toolkit was found", missing.fix, missing.evidence
        return reason, lambda why: CupolaError(f"{why}, but {reason}", evidence=evidence, fix=fix)

    def _require(self, tool: str, version: str, where: str, then: str) -> None:
        wanted = getattr(self.config.requires, tool)
        if wanted and not in_range(version, wanted):
            raise CupolaError(
                f"this project requires {tool}{wanted}, but {tool} {version} was found",
                evidence=[f"{tool}  {where}"],
                fix=f"install {tool}{wanted}, and {then}",
            )
