"""Finds NumPy's own headers and its library of mathematics."""

import importlib
from pathlib import Path


def get_numpy_include_dirs() -> list[str]:
    return [importlib.import_module("numpy").get_include()]


def get_info(name: str) -> dict[str, list[object]]:
    """NumPy only ever described `npymath` this way."""
    [headers] = get_numpy_include_dirs()
    return {
        "include_dirs": [headers],
        "library_dirs": [str(Path(headers).with_name("lib"))],
        "libraries": [name, "m"],
        "define_macros": [],
    }
