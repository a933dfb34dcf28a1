"""Finds the libstdc++ and libgcc_s that this Python loads, which may be older than the compiler's.

A process holds one library of each name. Whatever is imported first chooses it, so a module's own
run paths don't count once torch or NumPy is loaded.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from cupola.binary.dynamic import demangle, find_library
from cupola.binary.versions import defined_versions, unmet_by
from cupola.model.errors import CupolaError
from cupola.model.text import shorten
from cupola.model.toolchain import Torch

LIBSTDCXX = "libstdc++.so.6"
_RUNTIMES = (LIBSTDCXX, "libgcc_s.so.1")
# Each release of gcc first gave its libstdc++ the version GLIBCXX_3.4.N, with this N.
_FIRST_VERSIONS = {9: 26, 11: 29, 12: 30, 13: 31, 14: 33, 15: 34, 16: 35}
_MOST_SYMBOLS = 5


def find_runtimes(torch: Torch | None, environ: Mapping[str, str]) -> tuple[Path, ...]:
    return tuple(filter(None, (find_runtime(name, torch, environ) for name in _RUNTIMES)))


def find_runtime(name: str, torch: Torch | None, environ: Mapping[str, str]) -> Path | None:
    """Returns the file that torch gets, or without it any package that brings none of its own."""
    first = torch.library_folder / "libtorch_python.so" if torch else None
    user = first if first and first.is_file() else None
    # A Python that is no ELF file, or is statically linked, loads none.
    with suppress(CupolaError):
        found = find_library(name, Path(sys.executable), user, environ)
        return found and found.resolve()
    return None


def newest_gcc_for(libstdcxx: Path) -> int:
    """Returns the newest major release of gcc that is no newer than this library."""
    defined = defined_versions(libstdcxx)
    known = (gcc for gcc, first in _FIRST_VERSIONS.items() if f"GLIBCXX_3.4.{first}" in defined)
    return max(known, default=8)


def check_runtimes(title: str, binary: Path, runtimes: Sequence[Path]) -> None:
    """Raises if the binary requires a symbol version that one of the runtimes lacks."""
    for runtime in runtimes:
        if not (unmet := unmet_by(runtime, binary)):
            continue
        shown = unmet[:_MOST_SYMBOLS]
        names = demangle(each.symbol for each in shown)
        lines = [
            f"{it.version}  {shorten(name, 200)}" for it, name in zip(shown, names, strict=True)
        ]
        if more := len(unmet) - len(shown):
            lines.append(f"and {more} more")
        raise CupolaError(
            f"{title} needs a newer {unmet[0].library} than this Python loads",
            evidence=[f"{runtime} lacks", *(f"  {line}" for line in lines)],
            fix=_fix(binary, runtime, unmet[0].library),
        )


def _fix(binary: Path, runtime: Path, name: str) -> str:
    older = f"g++ {newest_gcc_for(runtime)} or older" if name == LIBSTDCXX else "an older g++"
    build = f"or build with CXX and CC set to {older}"
    if (runtime.parents[1] / "conda-meta").is_dir():
        packages = "libstdcxx-ng libgcc-ng"
        return f"run `conda update -p {runtime.parents[1]} -c conda-forge {packages}`, {build}"
    # A compiler from conda names its own library in the module's run paths.
    own = find_library(name, Path(sys.executable), binary, {})
    path = own if own and not unmet_by(own, binary) else f"the path of its compiler's {name}"
    return f"set LD_PRELOAD to {path}, both to build and to run; {build}"
