"""Loosens the pins of build requirements that no longer give a working module."""

from __future__ import annotations

import re
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from cupola.model.system import as_text


def why_outdated(requirement: Requirement) -> str:
    """Says why the pinned release would not do, even if it could be installed."""
    name = canonicalize_name(requirement.name)
    is_numpy_1 = name == "numpy" and _ends_before(requirement, "2")
    if (is_numpy_1 or name == "oldest-supported-numpy") and not _has_numpy_1():
        return "a module that is built against NumPy 1 can't be imported with NumPy 2"
    if name == "setuptools" and _ends_before(requirement, "66.1"):
        return "that setuptools is too old for Cupola, or for Python 3.12"
    return ""


def loosened(requirement: Requirement) -> Requirement:
    """Drops the upper bound, which may leave the requirement as it is."""
    if canonicalize_name(requirement.name) == "oldest-supported-numpy":
        return Requirement("numpy")
    kept = []
    for each in requirement.specifier:
        if each.operator in ("==", "~="):
            kept.append(f">={Version(each.version.removesuffix('.*')).public}")
        elif each.operator in (">", ">=", "!="):
            kept.append(str(each))
    loose = Requirement(str(requirement))
    loose.specifier = SpecifierSet(",".join(kept))
    return loose


def declaring_line(project: Path, requirement: Requirement) -> str:
    """Finds the requirement, with its pin, in the files that can declare one for the build."""
    written = re.compile(rf"(?i)\b{re.escape(requirement.name)}\s*(?:[<=~]|>.*<)|oldest-supported")
    files = [project / each for each in ("pyproject.toml", "setup.py", "setup.cfg")]
    existing = [each for each in files if each.is_file()]
    for file in existing:
        for number, line in enumerate(as_text(file.read_bytes()).split("\n"), 1):
            if requirement.name.lower() in line.lower() and written.search(line):
                return f"{file.name}:{number}"
    return f"{existing[0].name}:1"


def _ends_before(requirement: Requirement, release: str) -> bool:
    pinned = (each.version for each in requirement.specifier if each.operator != "===")
    named = (Version(each.removesuffix(".*")) for each in pinned)
    later = [
        Version(release),
        Version("9999"),
        *(each for each in named if each > Version(release)),
    ]
    return not any(map(requirement.specifier.contains, later))


def _has_numpy_1() -> bool:
    installed = metadata.distributions(name="numpy")
    return any(each.version.startswith("1.") for each in installed)
