"""Has uv make a cell's virtual environment, with Python, torch, a toolkit and Cupola."""

from __future__ import annotations

import os
import re
import shutil
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.version import Version

from cupola.config.version import cuda_part, torch_part
from cupola.installer.wheel import IMPLICIT_REQUIREMENTS
from cupola.matrix.cells import Cell, CudaChoice
from cupola.matrix.log import Log
from cupola.model.errors import CupolaError
from cupola.model.settings import variable
from cupola.model.toolchain import Torch
from cupola.probe.cuda import all_toolkits, find_cuda
from cupola.probe.torch import describe_torch

_LINES_SHOWN = 8
_CUDA_IN_WHEELS = 13
# Each leads to another environment than the cell's.
_HIDDEN = ("PYTHONPATH", "PYTHONHOME", "CUPOLA_TORCH", "UV_SYSTEM_PYTHON")


def find_uv(environ: Mapping[str, str]) -> str:
    path = os.pathsep.join([environ.get("PATH", os.defpath), sysconfig.get_path("scripts")])
    if uv := shutil.which("uv", path=path):
        return uv
    raise CupolaError("a matrix needs uv, which is not installed", fix="pip install uv")


class Environment:
    def __init__(self, folder: Path, uv: str, log: Log, environ: Mapping[str, str]) -> None:
        self.python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        self.environ = {name: value for name, value in environ.items() if name not in _HIDDEN}
        self.local_parts: list[str] = []
        """They say what was installed, which may be more exact than what was asked for."""
        self._folder = folder
        self._uv = uv
        self._log = log
        self._install = ["pip", "install", f"--python={self.python}"]

    def make(self, cell: Cell, cupola: Path, extra: Sequence[str]) -> None:
        cuda = cell.cuda
        # A missing toolkit is known before gigabytes of torch are fetched.
        root = self._installed_toolkit(cuda) if cuda else None
        self._require(
            ["venv", "--no-project", f"--python={cell.python}", self._folder],
            f"uv could not make an environment of Python {cell.python}",
            "check it against `uv python list`, or name the interpreter by its path",
        )
        torch = self._install_torch(cell.torch, cuda) if cell.torch else None
        if torch and not cuda:
            cuda = CudaChoice(torch.cuda)
            root = self._installed_toolkit(cuda)
        from_wheels = bool(cuda and cuda.version and not root)
        name = f"cupola[cuda{_CUDA_IN_WHEELS}]" if from_wheels else "cupola"
        wanted = [f"{name} @ {cupola.as_uri()}", *IMPLICIT_REQUIREMENTS, *extra]
        wanted += [f"cuda-toolkit=={cuda}.*"] if from_wheels else []
        # Named again, since uv would otherwise replace it, or its NVIDIA wheels, to suit the rest.
        wanted += [f"torch=={self._torch_pin()}"] if torch else []
        self._require(
            [*self._install, *wanted],
            "uv could not install Cupola and what the build needs",
            "fix what uv reports, and run this again",
        )
        if from_wheels:
            root = self._packages / f"nvidia/cu{_CUDA_IN_WHEELS}"
        self._activate(cuda, root)
        self.local_parts += [cuda.label] if cuda else []
        self.local_parts += [torch_part(torch.release)] if torch else []

    @property
    def _packages(self) -> Path:
        pattern = "Lib/site-packages" if os.name == "nt" else "lib/*/site-packages"
        return next(self._folder.glob(pattern))

    def _torch_pin(self) -> str:
        """Returns the version of torch's wheel, which can lack the local part of torch's own."""
        return next(self._packages.glob("torch-*.dist-info")).stem.removeprefix("torch-")

    def _activate(self, cuda: CudaChoice | None, root: Path | None) -> None:
        environ = self.environ
        if cuda:
            environ["CUPOLA_GPU"] = "cuda" if root else "none"
            environ.pop("CUDA_PATH", None)
            environ.pop("CUDA_HOME", None)
        elif not variable(environ, "CUDA_HOME", "CUDA_PATH"):
            # It may be among this environment's wheels, where the cell would not look.
            root = found.root if (found := find_cuda(environ, None)) else None
        if root:
            environ["CUDA_HOME"] = str(root)
        environ["VIRTUAL_ENV"] = str(self._folder)
        environ["PATH"] = f"{self.python.parent}{os.pathsep}{environ.get('PATH', os.defpath)}"

    def _installed_toolkit(self, cuda: CudaChoice) -> Path | None:
        """Returns None if the cell needs no toolkit, or gets it from NVIDIA's wheels."""
        if cuda.root or not cuda.version:
            return cuda.root
        named = variable(self.environ, "CUDA_HOME", "CUDA_PATH")
        found = [own] if named and (own := find_cuda(self.environ, None, named)) else []
        in_wheels = cuda.version[0] == _CUDA_IN_WHEELS
        found += [] if in_wheels else all_toolkits(self.environ, None)
        root = next((each.root for each in found if each.version == cuda.version), None)
        if root or in_wheels:
            return root
        raise CupolaError(
            f"CUDA {cuda} is not installed, and only CUDA {_CUDA_IN_WHEELS} comes from wheels",
            evidence=dict.fromkeys(f"found CUDA {each.release} in {each.root}" for each in found),
            fix=f"run `cupola toolkit --cuda {cuda}`, or install it and give --cuda its folder; "
            "or use --cuda cpu",
        )

    def _install_torch(self, version: Version, cuda: CudaChoice | None) -> Torch:
        is_series = len(version.release) == 2 and not version.is_prerelease
        wanted = f"torch=={version}.*" if is_series else f"torch=={version}"
        own = self._own_build(wanted, cuda) if cuda else wanted
        if cuda and not own:
            self._install.append(f"--torch-backend={cuda.label}")
        self._require(
            [*self._install, own or wanted],
            f"uv could not install torch {version}{f' for {cuda.label}' if cuda else ''}",
            "check that this torch is published for this Python and CUDA, and can be reached",
        )
        torch = describe_torch(self._packages / "torch")
        if torch.hip or (cuda and torch.cuda != cuda.version):
            built_for = "ROCm" if torch.hip else cuda_part(torch.cuda)
            raise CupolaError(
                f"uv installed torch {torch.version}, which is for {built_for}, "
                f"not {cuda.label if cuda else 'CUDA or the CPU'}",
                fix="give uv an index or a folder that has the right build",
            )
        return torch

    def _own_build(self, wanted: str, cuda: CudaChoice) -> str | None:
        """Returns a requirement by which the user's own indexes give this torch for this CUDA."""
        pins = self._resolve(wanted)
        if "torch" not in pins:
            return None
        torch = Version(pins["torch"])
        if not torch.local:
            # Such a build tells its CUDA only by the runtime that it depends on.
            runtimes = (pins[name] for name in pins if name.startswith("nvidia-cuda-runtime"))
            if next((Version(each).release[:2] for each in runtimes), None) == cuda.version:
                return f"torch==={torch}"
        labelled = f"torch=={torch.public}+{cuda.label}"
        return labelled if torch.local == cuda.label or self._resolve(labelled) else None

    def _resolve(self, requirement: str) -> dict[str, str]:
        asked = self._folder / "requirements.in"
        asked.write_text(requirement)
        works, lines = self._run(["pip", "compile", f"--python={self.python}", asked])
        return dict(re.findall(r"(?m)^([\w.-]+)==(\S+)", "\n".join(lines))) if works else {}

    def _run(self, arguments: Sequence[str | Path]) -> tuple[bool, list[str]]:
        return self._log.run([self._uv, "--color=never", *arguments], self.environ)

    def _require(self, arguments: Sequence[str | Path], problem: str, fix: str) -> None:
        works, lines = self._run(arguments)
        if not works:
            said = [each.strip() for each in lines if each and not each.startswith("Using ")]
            start = max((n for n, each in enumerate(said) if each.startswith("error")), default=0)
            raise CupolaError(problem, evidence=said[start:][:_LINES_SHOWN], fix=fix)
