"""Decides what builds for this torch lack on this machine."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from cupola.model.errors import CupolaError
from cupola.model.installing import FIRST_FETCHED, toolkit_advice, torch_advice
from cupola.model.toolchain import Cuda, Torch
from cupola.probe.compilers import HOST_VARIABLES
from cupola.probe.cuda import FETCHED, all_toolkits, find_cuda
from cupola.probe.cxx_runtime import LIBSTDCXX, find_runtime, newest_gcc_for
from cupola.probe.machine import find_gpus
from cupola.probe.nvcc import matching_wheels
from cupola.probe.programs import ask
from cupola.probe.suitable import fetchable_gxx, needs_of_nvcc, needs_of_torch
from cupola.probe.toolchain import suitable_cuda_host, suitable_cxx
from cupola.toolkit.tools import Gxx, Toolkit

_DEFAULT_CUDA = (13, 0)
# CUDA 13 builds for no GPU before Turing.
_OLDEST_GPU, _CUDA_FOR_OLDER_GPUS = 75, (12, 9)
# Every nvcc from CUDA 12 accepts it, and so does most old code.
_USUAL_GXX = 12
_TORCHS_HEADERS = ("cublas_v2.h", "cusparse.h", "cusolverDn.h")


def toolkit_for(
    torch: Torch | None,
    version: tuple[int, int] | None,
    environ: Mapping[str, str],
    libraries: bool,
) -> Cuda | Toolkit:
    """Returns an installed toolkit that will do, or else the one to fetch.

    `version` and `libraries` are what the user has asked for.
    """
    wanted = version or (torch.cuda if torch else None)
    libraries = libraries or bool(torch and _lacks_headers(torch))
    for cuda in _installed_toolkits(torch, environ):
        # The user's own toolkit is kept wherever builds accept it.
        compared = 2 if version or cuda.found_by == FETCHED else 1
        has_version = wanted is None or cuda.version[:compared] == wanted[:compared]
        if has_version and (not libraries or _has_libraries(cuda)):
            return cuda
    wanted = wanted or _version_for_driver(environ)
    if wanted[0] < FIRST_FETCHED:
        other = f", or {torch_advice(FIRST_FETCHED)}" if torch and not version else ""
        raise CupolaError(
            f"conda-forge has no nvcc before CUDA {FIRST_FETCHED}",
            fix=f"{toolkit_advice(wanted)}{other}",
        )
    return Toolkit(wanted, libraries)


def gxx_for(torch: Torch | None, cuda: Cuda | None, environ: Mapping[str, str]) -> Gxx | None:
    """Returns the g++ to fetch, if builds would find no compiler that suits torch and nvcc."""
    allowed = fetchable_gxx([*needs_of_torch(torch), *(needs_of_nvcc(cuda) if cuda else ())])
    unnamed = {name: value for name, value in environ.items() if name not in HOST_VARIABLES}
    if not allowed or any(_has_compilers(torch, cuda, each) for each in (environ, unnamed)):
        return None
    # One that is no newer than Python's libstdc++ gives modules that load as they are.
    libstdcxx = find_runtime(LIBSTDCXX, torch, environ)
    newest = min(_USUAL_GXX, newest_gcc_for(libstdcxx) if libstdcxx else 0)
    return Gxx(max((each for each in allowed if each <= newest), default=allowed[0]))


def _has_compilers(torch: Torch | None, cuda: Cuda | None, environ: Mapping[str, str]) -> bool:
    try:
        suitable_cxx(environ, torch, lambda _: None)
        if cuda:
            suitable_cuda_host(environ, cuda, torch, lambda _: None)
    except CupolaError:
        return False
    return True


def _installed_toolkits(torch: Torch | None, environ: Mapping[str, str]) -> list[Cuda]:
    """Returns the one that builds would take first. A wrong CUDA_HOME is reported later."""
    found = all_toolkits(environ, torch)
    with suppress(CupolaError):
        return [*filter(None, [find_cuda(environ, torch)]), *found]
    return found


def _lacks_headers(torch: Torch) -> bool:
    """Torch's headers include those of three libraries, which only its wheels for Linux bring."""
    if torch.cuda is None:
        return False
    folders = [each / "include" for each in matching_wheels(torch.cuda[0], torch)]
    if torch.shared_include:
        folders += torch.shared_include.parent.glob("targets/*/include")
    return not _hold_headers(folders)


def _has_libraries(cuda: Cuda) -> bool:
    return _hold_headers([*cuda.includes, cuda.root / "include"])


def _hold_headers(folders: Sequence[Path]) -> bool:
    return all(any((each / name).is_file() for each in folders) for name in _TORCHS_HEADERS)


def _version_for_driver(environ: Mapping[str, str]) -> tuple[int, int]:
    versions = [_DEFAULT_CUDA]
    if found := re.search(r"CUDA Version: (\d+)\.(\d+)", ask(["nvidia-smi"], environ)[1]):
        versions.append((int(found[1]), int(found[2])))
    if any(each < _OLDEST_GPU for each in find_gpus(None, environ)):
        versions.append(_CUDA_FOR_OLDER_GPUS)
    return min(versions)
