"""Holds what MSVC's and MinGW's links have in common."""

from __future__ import annotations

from pathlib import Path

from cupola.model.project import Kind, Target
from cupola.model.toolchain import Python


def import_library(library: Path) -> Path:
    return library.with_suffix(".lib")


def import_libraries(target: Target) -> tuple[Path, ...]:
    return (import_library(target.output),) if target.kind is Kind.SHARED else ()


def linked_file(library: Path) -> Path:
    return import_library(library) if library.suffix == ".dll" else library


def exports_all(target: Target) -> bool:
    """Tells whether a DLL exports every symbol, as a library on Linux does by default."""
    return target.kind in (Kind.SHARED, Kind.PLUGIN) and target.visibility == "default"


def python_libraries(target: Target, python: Python) -> list[str]:
    """A DLL can leave no symbol for its host to define."""
    if target.host_symbols == "none" or not python.import_libraries:
        return []
    flags = (*target.usage.flags.c, *target.usage.flags.cxx)
    names = (*(each.name for each in target.usage.macros if each.value is not None), *flags)
    is_limited = any(each.removeprefix("-D").startswith("Py_LIMITED_API") for each in names)
    full_api, limited_api = python.import_libraries
    return [str(limited_api if is_limited else full_api)]
