"""The parts of `imp` with which scripts load a version file, or look for a package."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib import reload as reload
from importlib.abc import Loader
from types import ModuleType
from typing import IO

PY_SOURCE, PY_COMPILED, C_EXTENSION, PKG_DIRECTORY, C_BUILTIN = 1, 2, 3, 5, 6
Description = tuple[str, str, int]
"""A file's suffix, the mode to open it in, and its kind."""

new_module = ModuleType


def get_suffixes() -> list[Description]:
    extensions = [(each, "rb", C_EXTENSION) for each in importlib.machinery.EXTENSION_SUFFIXES]
    return [*extensions, (".py", "r", PY_SOURCE), (".pyc", "rb", PY_COMPILED)]


def find_module(
    name: str, path: Sequence[str] | None = None
) -> tuple[IO[str] | None, str | None, Description]:
    if path is None and name in sys.builtin_module_names:
        return None, None, ("", "", C_BUILTIN)
    for folder in sys.path if path is None else path:
        stem = os.path.join(folder, name)
        if os.path.isfile(os.path.join(stem, "__init__.py")):
            return None, stem, ("", "", PKG_DIRECTORY)
        for suffix, mode, kind in get_suffixes():
            if os.path.isfile(stem + suffix):
                return open(stem + suffix, mode), stem + suffix, (suffix, mode, kind)
    raise ImportError(f"No module named {name!r}", name=name)


def load_module(name: str, file: object, pathname: str, description: Description) -> ModuleType:
    kind = description[2]
    if kind == C_BUILTIN:
        return importlib.import_module(name)
    if kind == PKG_DIRECTORY:
        return load_source(name, os.path.join(pathname, "__init__.py"))
    return load_source(name, pathname) if kind == PY_SOURCE else load_dynamic(name, pathname)


def load_source(name: str, pathname: str, file: object = None) -> ModuleType:
    return _load(name, pathname, importlib.machinery.SourceFileLoader(name, os.fspath(pathname)))


def load_dynamic(name: str, path: str, file: object = None) -> ModuleType:
    return _load(name, path, None)


def _load(name: str, path: str, loader: Loader | None) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    if spec is None or spec.loader is None:
        raise ImportError(f"{path} is not a module", name=name)
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
