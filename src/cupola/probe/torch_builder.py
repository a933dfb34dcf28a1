"""Reads what a release of `torch.utils.cpp_extension` passes to the compilers, from its source.

Importing that module takes seconds, and parsing all of it would slow every unchanged `load`. So
each fact is read from the one statement that holds it. `./dev drift` checks them on every release.
"""

from __future__ import annotations

import ast
import re
from contextlib import suppress
from pathlib import Path

from cupola.model.project import Flags
from cupola.model.toolchain import TorchBuilder

# ('Ampere', '8.0;8.6+PTX')
_NAMED_ARCH = re.compile(r"""\(['"]([A-Z][\w+]*)['"], *['"](\d[\d.;+PTXaf]*)['"]\)""")


def read_builder(root: Path) -> TorchBuilder:
    """A torch that ships no builder gets the defaults, which are those of recent releases."""
    path, usual = root / "utils/cpp_extension.py", TorchBuilder()
    if not path.is_file():
        return usual
    source = path.read_text("latin-1")
    standard = re.search(r"""cpp_flag_prefix \+ ['"]c\+\+(\d\d)""", source)
    limited_api = re.search(r"""\nmin_supported_cpython *= *['"](\w+)""", source)
    named_archs = _NAMED_ARCH.findall(source.partition("named_arches")[2])
    return TorchBuilder(
        standard=int(standard[1]) if standard else usual.standard,
        nvcc_flags=_flags(source, "COMMON_NVCC_FLAGS") or usual.nvcc_flags,
        rocm_flags=_flags(source, "COMMON_HIP_FLAGS") or usual.rocm_flags,
        hipcc_flags=_flags(source, "COMMON_HIPCC_FLAGS") or usual.hipcc_flags,
        named_archs=tuple((name.lower(), archs) for name, archs in named_archs),
        legacy_includes=tuple(re.findall(r"""lib_include, ['"](THC?)['"]""", source)),
        limited_api=limited_api[1] if limited_api else "",
        limited_api_links_python="py_limited_api" not in source,
        defines_abi="-D_GLIBCXX_USE_CXX11_ABI=" in source,
        defines_pybind11_tags="-DPYBIND11_" in source,
        renames_hip_flags="_hipify_compile_flags" in source,
        reports_rocm_release="\nHIP_VERSION" in source,
    )


def _flags(source: str, name: str) -> Flags:
    """Returns the list that the module assigns to this name."""
    if found := re.search(rf"(?s)\n{name} *= *(\[.*?\]) *\n", source):
        with suppress(SyntaxError, ValueError):
            return tuple(ast.literal_eval(found[1]))
    return ()
