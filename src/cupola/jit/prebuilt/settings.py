"""Checks whether this process asks for the build that a manifest records.

Variables are recorded as digests, since a manifest is shipped and their values may be secrets.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from cupola.jit.request import short_digest
from cupola.model.settings import COMPILERS_VARIABLES, truth, variable

FLAG_VARIABLES = """CFLAGS CXXFLAGS CPPFLAGS CUDAFLAGS HIPFLAGS LDFLAGS NVCC_PREPEND_FLAGS
    NVCC_APPEND_FLAGS""".split()  # noqa: SIM905
_MORE_FLAG_VARIABLES = ("ARCHFLAGS", "HIPCC_COMPILE_FLAGS_APPEND", "HIPCC_LINK_FLAGS_APPEND")
_TOOL_VARIABLES = ("CC", "CXX", "CUDAHOSTCXX", "NVCC_CCBIN", "PYTORCH_NVCC", *COMPILERS_VARIABLES)
_MODE_DEFAULTS = {"CUPOLA_BUILD_TYPE": "release", "CUPOLA_SANITIZE": "none"}


@dataclass(frozen=True)
class Choices:
    """What an environment says about a build."""

    modes: dict[str, list[str]] = field(default_factory=dict)
    """The build type and the sanitizers, where they are set."""
    flags: dict[str, str] = field(default_factory=dict)
    tools: dict[str, str] = field(default_factory=dict)
    """The compilers and their search paths."""

    @classmethod
    def of(cls, environ: Mapping[str, str] = os.environ) -> Choices:
        modes = filter(None, (variable(environ, name) for name in _MODE_DEFAULTS))
        return cls(
            modes={name: _mode(name, value) for name, value in modes},
            flags=digests(environ, (*FLAG_VARIABLES, *_MORE_FLAG_VARIABLES)),
            tools=digests(environ, _TOOL_VARIABLES),
        )

    def differing_mode(self, built: Choices) -> str:
        """An unset mode has its default, so a module with a sanitizer is never a surprise."""
        for name, default in _MODE_DEFAULTS.items():
            if self.modes.get(name, [default]) != built.modes.get(name, [default]):
                return name
        return ""


def digests(environ: Mapping[str, str], names: Iterable[str]) -> dict[str, str]:
    found = filter(None, (variable(environ, name) for name in names))
    # Outside quotes, the amount of space between flags means nothing.
    return {
        name: short_digest(value if re.search(r"""["'\\]""", value) else value.split())
        for name, value in found
    }


def differing(asked: Mapping[str, str], built: Mapping[str, str]) -> str:
    """Returns a variable that is set now, to something that the module was not built with."""
    return next((name for name, value in asked.items() if value != built.get(name)), "")


def processor_features() -> list[str]:
    with suppress(OSError):
        found = re.search(r"(?m)^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text())
        return sorted(found[1].split()) if found else []
    return []


def _mode(name: str, value: str) -> list[str]:
    words = re.findall(r"[^\s,;+]+", value.lower())
    if name == "CUPOLA_BUILD_TYPE":
        return words[-1:]
    sanitizers = {each for each in words if each != "none" and truth(each) is not False}
    return sorted(sanitizers) or ["none"]
