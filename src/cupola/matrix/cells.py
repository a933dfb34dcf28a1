"""Turns the lists that the user typed into the cells of a matrix."""

from __future__ import annotations

import itertools
import math
import os
import platform
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from packaging.version import InvalidVersion, Version

from cupola.config.version import cuda_part, torch_part
from cupola.installer.sources import is_project
from cupola.model.errors import CupolaError
from cupola.model.settings import Gpu, Variable
from cupola.model.text import shorten
from cupola.probe.cuda import find_cuda

_MOST_CELLS = 1000
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class CudaChoice:
    version: tuple[int, int] | None
    """It is None for a build without CUDA."""
    root: Path | None = None
    """It is set if the toolkit was named by its folder."""

    @property
    def label(self) -> str:
        """Spells the choice as both PyTorch's wheels and local versions do."""
        return cuda_part(self.version)

    def __str__(self) -> str:
        return "{}.{}".format(*self.version) if self.version else "cpu"


@dataclass(frozen=True)
class Cell:
    python: str
    """It is a version or a path, as uv takes it."""
    torch: Version | None
    cuda: CudaChoice | None
    """None leaves it to torch, or without torch to the machine."""

    @property
    def columns(self) -> list[str]:
        python = platform.python_version() if self.python == sys.executable else self.python
        return [python, str(self.torch or "-"), str(self.cuda or "-")]

    @property
    def name(self) -> str:
        """Returns a name that is safe in a file's name."""
        python = re.sub(r"[^\w.]+", "_", self.columns[0])[-100:]
        parts = [f"py{python}", self.torch and f"torch{self.torch}", self.cuda and self.cuda.label]
        return "-".join(str(each) for each in parts if each)


def read_cells(
    pythons: Sequence[str],
    torches: Sequence[str],
    cudas: Sequence[str],
    gpu: Gpu,
    environ: Mapping[str, str],
) -> list[Cell]:
    if gpu is Gpu.HIP and (torches or cudas):
        raise CupolaError(
            "a matrix for HIP can vary only Python", fix="leave out --torch and --cuda, or --gpu"
        )
    if gpu is Gpu.NONE and not cudas:
        cudas = ["cpu"]
    for_python = _axis("--python", pythons, _python, str) or [sys.executable]
    for_torch = _axis("--torch", torches, _torch, lambda each: torch_part(each.release))
    for_cuda = _axis("--cuda", cudas, lambda word: _cuda(word, environ), lambda each: each.label)
    axes: list[Sequence[Any]] = [for_python, for_torch or [None], for_cuda or [None]]
    if (size := math.prod(map(len, axes))) > _MOST_CELLS:
        raise CupolaError(
            f"this matrix has {size} cells, and the most is {_MOST_CELLS}",
            fix="split it into several commands",
        )
    return [Cell(*each) for each in itertools.product(*axes)]


def _axis(
    flag: str, given: Iterable[str], parse: Callable[[str], _Value], label: Callable[[_Value], str]
) -> Sequence[_Value]:
    found: dict[str, tuple[str, _Value]] = {}
    for text in given:
        is_path = "/" in text and os.path.exists(os.path.expanduser(text))
        words = [text] if is_path else re.findall(r"[^\s,;]+", text)
        if not words:
            raise CupolaError(f"{flag} has an empty value", fix="name a version, or leave it out")
        for word in words:
            value = parse(word)
            earlier, kept = found.setdefault(label(value), (word, value))
            if kept != value:
                raise CupolaError(
                    f"{flag} {earlier} and {word} would both be labelled {label(value)}",
                    fix="keep one of them",
                )
    return [value for _, value in found.values()]


def _python(word: str) -> str:
    path = Path(os.path.expanduser(word))
    if is_project(path):
        raise CupolaError(
            f"--python {word} names a project", fix="put the project before the options"
        )
    return os.path.abspath(path) if "/" in word else re.sub(r"^py(?=\d)", "", word.lower())


def _torch(word: str) -> Version:
    try:
        version = Version(re.sub(r"(?i)^(?:torch)?=*|\.[*x]$", "", word))
    except InvalidVersion:
        version = None
    if version is None or len(version.release) < 2:
        raise CupolaError(
            f"--torch {shorten(word, 80)} is not a version of torch",
            fix="write one such as 2.14 or 2.14.1, and put the project before the options",
        )
    if version.local:
        raise CupolaError(
            f"--torch {word} names a build as well as a version",
            fix=f"write --torch {version.public} --cuda {version.local}",
        )
    return version


def _cuda(word: str, environ: Mapping[str, str]) -> CudaChoice:
    if word.lower() in ("cpu", "none"):
        return CudaChoice(None)
    if "/" in word and (cuda := find_cuda(environ, None, Variable("--cuda", word))):
        return CudaChoice(cuda.version, cuda.root)
    if found := re.fullmatch(r"(?:cu|cuda-?)?(1\d)\.?(\d)(?:\.\d+)?", word.lower()):
        return CudaChoice((int(found[1]), int(found[2])))
    raise CupolaError(
        f"--cuda {shorten(word, 80)} is not a version of CUDA",
        fix="write both numbers, such as 12.8 or cu128; or cpu; or the path of a toolkit",
    )
