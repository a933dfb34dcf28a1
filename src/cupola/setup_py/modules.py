"""Supplies the modules that Python, setuptools, pip, NumPy and torch have removed."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import NamedTuple

from cupola.setup_py.handlers import import_would_stop
from cupola.setup_py.script import Script

_SHIMS = "cupola.setup_py.shims"


class Removed(NamedTuple):
    replacement: str
    """The module whose names and submodules it gets."""
    removed_by: str = ""
    """It is empty for a part of another entry, which needs no note of its own."""


MODULES = {
    "imp": Removed(f"{_SHIMS}.imp", "Python 3.12"),
    "pipes": Removed("shlex", "Python 3.13"),
    "pkg_resources": Removed("pip._vendor.pkg_resources", "setuptools 82"),
    "pkg_resources.extern": Removed("pip._vendor"),
    "pkg_resources.packaging": Removed("pip._vendor.packaging"),
    "setuptools.extern": Removed(f"{_SHIMS}.empty", "setuptools 71"),
    "setuptools.extern.packaging": Removed("packaging"),
    "setuptools.dep_util": Removed("setuptools.modified", "setuptools 70"),
    "setuptools.command.register": Removed(f"{_SHIMS}.commands", "setuptools 75"),
    "setuptools.command.upload": Removed(f"{_SHIMS}.commands", "setuptools 75"),
    "setuptools.command.upload_docs": Removed(f"{_SHIMS}.commands", "setuptools 75"),
    "distutils.command.register": Removed(f"{_SHIMS}.commands", "setuptools 75"),
    "distutils.command.upload": Removed(f"{_SHIMS}.commands", "setuptools 75"),
    "distutils.command.bdist_msi": Removed(f"{_SHIMS}.commands", "Python 3.11"),
    "distutils.command.bdist_wininst": Removed(f"{_SHIMS}.commands", "Python 3.10"),
    "distutils.msvccompiler": Removed("distutils._msvccompiler", "setuptools 74"),
    "distutils.msvc9compiler": Removed("distutils._msvccompiler", "setuptools 74"),
    "pip.req": Removed(f"{_SHIMS}.pip", "pip 10"),
    "pip.download": Removed("pip._internal.network.session", "pip 10"),
    "pip._internal.download": Removed("pip._internal.network.session", "pip 20"),
    "numpy.distutils": Removed(f"{_SHIMS}.numpy_distutils", "NumPy"),
    "numpy.distutils.command": Removed("setuptools.command"),
    "numpy.distutils.extension": Removed("setuptools.extension"),
    "numpy.distutils.log": Removed("distutils.log"),
    "torch._six": Removed(f"{_SHIMS}.torch_six", "torch 2.0"),
}


def _replacement(name: str) -> str:
    """Looks a module up in the table, or else the package that it is in."""
    if name in MODULES:
        return MODULES[name].replacement
    package, _, last = name.rpartition(".")
    return f"{_replacement(package)}.{last}"


class _Alias(Loader):
    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        names = vars(importlib.import_module(_replacement(name)))
        vars(module).update({key: names[key] for key in names if not key.startswith("__")})

        def submodule(key: str) -> ModuleType:
            """Old packages had imported their submodules already."""
            try:
                return importlib.import_module(f"{name}.{key}")
            except ModuleNotFoundError:
                raise AttributeError(f"module {name!r} has no attribute {key!r}") from None

        vars(module)["__getattr__"] = submodule


def _alias(name: str) -> ModuleSpec | None:
    try:
        importlib.import_module(_replacement(name))
    except ModuleNotFoundError:
        return None
    return ModuleSpec(name, _Alias(), is_package=True)


class _Missing:
    """Comes last among the finders, and so is asked only for what no other finds."""

    def __init__(self, script: Script) -> None:
        self._script = script

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        parent = sys.modules.get(name.rpartition(".")[0])
        if isinstance(getattr(parent, "__loader__", None), _Alias):
            return _alias(name)
        if name == "distutils" and import_would_stop(self._script, name):
            return self._setuptools_distutils()
        if name in MODULES and import_would_stop(self._script, name) and (spec := _alias(name)):
            self._script.note(f"supplied {name}, which {MODULES[name].removed_by} removed")
            return spec
        return None

    def _setuptools_distutils(self) -> ModuleSpec | None:
        """setuptools does this itself, unless it is told not to or its `.pth` file was not read."""
        if importlib.util.find_spec("_distutils_hack") is None:
            return None
        self._script.note("supplied setuptools' copy of distutils, which Python 3.12 removed")
        finder = importlib.import_module("_distutils_hack").DISTUTILS_FINDER
        spec: ModuleSpec | None = finder.spec_for_distutils()
        return spec


class _Broken:
    """Comes first, since NumPy still ships a `numpy.distutils` that breaks a newer setuptools."""

    def __init__(self, script: Script) -> None:
        self._script = script

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "numpy.distutils" or not self._script.frames():
            return None
        new_compiler = importlib.import_module("distutils.ccompiler").new_compiler
        if "dry_run" in inspect.signature(new_compiler).parameters:
            return None
        if not import_would_stop(self._script, name):
            return None
        self._script.note(f"supplied {name}, since NumPy's own does not work with setuptools 81")
        return _alias(name)


def install(script: Script) -> None:
    sys.meta_path.insert(0, _Broken(script))
    sys.meta_path.append(_Missing(script))
