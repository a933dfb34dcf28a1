"""Finds BLAS, LAPACK and FFTW in the environment and on the system."""

from __future__ import annotations

import os
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple


class _Library(NamedTuple):
    names: tuple[str, ...]
    header: str = "cblas.h"


_MKL = _Library(("mkl_rt",), "mkl.h")
_OPENBLAS = _Library(("openblas",))
_ATLAS = _Library(("cblas", "atlas"))
_BLAS = [_Library(("cblas", "blas")), _Library(("blas",))]
_LAPACK = _Library(("lapack",), "lapack.h")
_CANDIDATES = {
    "atlas": [_ATLAS],
    "atlas_blas": [_ATLAS],
    "blas": _BLAS,
    "blas_mkl": [_MKL],
    "blas_opt": [_MKL, _OPENBLAS, _ATLAS, *_BLAS],
    "fftw3": [_Library(("fftw3",), "fftw3.h")],
    "lapack": [_LAPACK],
    "lapack_mkl": [_MKL],
    "lapack_opt": [_MKL, _OPENBLAS, _Library(("lapack", "blas"))],
    "mkl": [_MKL],
    "openblas": [_OPENBLAS],
    "openblas_lapack": [_OPENBLAS],
}


class NotFoundError(Exception):
    """`get_info` raises this if it is asked to."""


BlasNotFoundError = LapackNotFoundError = NotFoundError


def _library_folders() -> list[Path]:
    named = filter(None, os.environ.get("LIBRARY_PATH", "").split(os.pathsep))
    roots = [os.environ.get("MKLROOT"), sys.prefix, os.environ.get("CONDA_PREFIX")]
    roots += ["/usr/local", "/usr"]
    names = ("lib64", f"lib/{sysconfig.get_config_var('MULTIARCH')}", "lib")
    usual = (Path(root, name) for root in roots if root for name in names)
    return [*map(Path, named), *usual]


def get_info(name: str, notfound_action: int = 0) -> dict[str, object]:
    """Returns arguments for an `Extension`, or none if the library is not installed."""
    for library in _CANDIDATES.get(name.lower(), ()):
        for folder in _library_folders():
            if all(_has_library(folder, each) for each in library.names):
                return {
                    "libraries": list(library.names),
                    "library_dirs": [str(folder)],
                    "include_dirs": _header_folders(folder, library),
                    "define_macros": [("HAVE_CBLAS", None)] if library.header == "cblas.h" else [],
                    "language": "c",
                }
    if notfound_action == 2:
        raise NotFoundError(f"{name} was not found")
    return {}


def _has_library(folder: Path, name: str) -> bool:
    return any((folder / f"lib{name}{suffix}").is_file() for suffix in (".so", ".dylib", ".a"))


def _header_folders(libraries: Path, library: _Library) -> list[str]:
    """Leaves out `/usr/include` itself, which breaks the compiler's own headers if it is named."""
    include = libraries.parent / "include"
    folders = (each for each in (include, include / "openblas") if each != Path("/usr/include"))
    return [str(each) for each in folders if (each / library.header).is_file()]
