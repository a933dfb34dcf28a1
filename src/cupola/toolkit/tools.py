"""Says which of conda-forge's packages make up a CUDA toolkit and a g++."""

from __future__ import annotations

import platform
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cupola.probe.fetched import WITH_LIBRARIES, gcc_program, toolkit_root
from cupola.probe.nvcc import NVCC, describe_toolkit
from cupola.probe.programs import ask

_CUDA_LIBRARIES = ("libcublas", "libcufft", "libcurand", "libcusolver", "libcusparse", "cuda-nvrtc")


class Tool(ABC):
    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def specs(self) -> list[str]: ...

    @abstractmethod
    def folder_name(self, versions: Mapping[str, str]) -> str:
        """`versions` has the version of each package that the channel offers for the specs."""

    @abstractmethod
    def works(self, prefix: Path, environ: Mapping[str, str]) -> bool: ...

    def needs(self, package: str) -> bool:
        return True

    def adapt(self, unpacked: Path, prefix: Path) -> None:  # noqa: B027
        """Changes the unpacked files for use in `prefix`, outside conda."""


@dataclass(frozen=True)
class Toolkit(Tool):
    version: tuple[int, int]
    """An earlier release of the same major version serves where the channel lacks this one."""
    with_libraries: bool

    @property
    def title(self) -> str:
        return "CUDA {}.{}".format(*self.version)

    def specs(self) -> list[str]:
        major, minor = self.version
        # `cuda-nvcc` would bring conda's own compiler too.
        own = [f"cuda-nvcc-impl >={major},<{major}.{minor + 1}", "cuda-profiler-api"]
        return [*own, *(f"{name}-dev" for name in _CUDA_LIBRARIES if self.with_libraries)]

    def folder_name(self, versions: Mapping[str, str]) -> str:
        release = ".".join(versions["cuda-nvcc-impl"].split(".")[:2])
        return f"cuda-{release}{WITH_LIBRARIES if self.with_libraries else ''}"

    def works(self, prefix: Path, environ: Mapping[str, str]) -> bool:
        return bool(describe_toolkit(toolkit_root(prefix) / "bin" / NVCC, "", environ, None))

    def needs(self, package: str) -> bool:
        """Links would take conda's C++ runtime from beside cudart. nvcc runs with the system's."""
        return not package.startswith(("libstdcxx", "libgcc", "libgomp", "_openmp_mutex"))


@dataclass(frozen=True)
class Gxx(Tool):
    major: int

    @property
    def title(self) -> str:
        return f"g++ {self.major}"

    @property
    def _package(self) -> str:
        return f"gxx_impl_linux-{platform.machine().removeprefix('x86_')}"

    def specs(self) -> list[str]:
        return [f"{self._package} {self.major}.*"]

    def folder_name(self, versions: Mapping[str, str]) -> str:
        return f"gxx-{self.major}"

    def works(self, prefix: Path, environ: Mapping[str, str]) -> bool:
        check = ["-fsyntax-only", "-include", "cstdlib", "-x", "c++", "-"]
        return ask([gcc_program(prefix, "g++"), *check], environ)[0]

    def adapt(self, unpacked: Path, prefix: Path) -> None:
        """Has it search the system's headers and libraries after its own, which hold only libc.

        Debian's Python.h needs them, as does a project that uses any library of the system.
        """
        triplet = f"{platform.machine()}-linux-gnu"
        headers = ("/usr/local/include", f"/usr/include/{triplet}", "/usr/include")
        libraries = ("/usr/local/lib", f"/usr/lib/{triplet}", "/usr/lib64", "/usr/lib")
        added = {
            "cpp_unique_options": " ".join(f"-idirafter {each}" for each in headers),
            "link_libgcc": " ".join(f"-L{each}" for each in libraries),
        }
        # conda's own specs name the prefix, as if no path held a space.
        escaped = re.sub(r"[^\w/.-]", r"\\\g<0>", str(prefix))
        for specs in unpacked.glob("lib/gcc/*/*/specs"):
            parts = [specs.read_text("utf-8").replace(str(prefix), escaped).rstrip()]
            parts += (f"*{name}:\n+ {flags}" for name, flags in added.items())
            specs.write_text("".join(f"{part}\n\n" for part in parts), "utf-8")
