"""Finds NumPy's own headers, and describes packages the way that `numpy.distutils` did."""

from __future__ import annotations

import glob
import importlib
import os
import runpy
import sys
from pathlib import Path
from typing import Any

from setuptools import Extension

_PATH_ARGUMENTS = ("sources", "depends", "include_dirs", "library_dirs", "extra_objects")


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


class Configuration:
    """Collects packages, their data and their extensions. Paths start at the calling script."""

    def __init__(
        self,
        package_name: str | None = None,
        parent_name: str | None = None,
        top_path: str | None = None,
        package_path: str | None = None,
        **attrs: Any,
    ) -> None:
        self.name = _dotted(parent_name, package_name)
        self.top_path = top_path or os.getcwd()
        self.local_path = os.path.relpath(Path(sys._getframe(1).f_globals["__file__"]).parent)
        inner = Path(self.local_path, package_name or "")
        self.package_path = package_path or (str(inner) if inner.is_dir() else self.local_path)
        self.packages: list[str] = []
        self.ext_modules: list[Extension] = []
        self.include_dirs: list[str] = []
        self.package_dir: dict[str, str] = {}
        self.package_data: dict[str, list[str]] = {}
        self._attrs = {"name": self.name, **attrs} if self.name else attrs
        if self.name and Path(self.package_path, "__init__.py").is_file():
            self.packages.append(self.name)
            self.package_dir[self.name] = self.package_path

    def set_options(self, **options: bool) -> None:
        """The options only chose which mistakes to warn of."""

    def add_subpackage(self, name: str, subpackage_path: str | None = None) -> None:
        folder = os.path.normpath(Path(self.local_path, subpackage_path or name.replace(".", "/")))
        script = Path(folder, "setup.py")
        if not script.is_file():
            self.packages.append(_dotted(self.name, name))
            self.package_dir[self.packages[-1]] = folder
            return
        parent = _dotted(self.name, name.rpartition(".")[0])
        inner = runpy.run_path(str(script))["configuration"](parent, self.top_path)
        self.packages += inner.packages
        self.ext_modules += inner.ext_modules
        self.include_dirs += inner.include_dirs
        self.package_dir |= inner.package_dir
        self.package_data |= inner.package_data

    def add_extension(self, name: str, sources: str | list[str], **options: Any) -> Extension:
        options["sources"] = [sources] if isinstance(sources, str) else sources
        for key in options.keys() & _PATH_ARGUMENTS:
            options[key] = self.paths(*options[key])
        for key, value in options.pop("extra_info", {}).items():
            options[key] = [*options.get(key, ()), *value] if isinstance(value, list) else value
        self.ext_modules.append(Extension(_dotted(self.name, name), **options))
        return self.ext_modules[-1]

    def add_include_dirs(self, *folders: str) -> None:
        self.include_dirs += self.paths(*folders)

    def add_data_files(self, *files: str) -> None:
        for file in self.paths(*files):
            name = self.name or Path(file).parts[0]
            folder = self.package_path if self.name else name
            self.package_data.setdefault(name, []).append(os.path.relpath(file, folder))

    def add_data_dir(self, folder: str) -> None:
        inside = (each for found in self.paths(folder) for each in Path(found).rglob("*"))
        self.add_data_files(*(str(each.absolute()) for each in inside if each.is_file()))

    def paths(self, *patterns: str | list[str]) -> list[str]:
        """Returns what each pattern matches beside the script, or else the pattern itself."""
        found = []
        for each in patterns:
            if isinstance(each, list):
                found += self.paths(*each)
            else:
                matches = glob.glob(os.path.join(glob.escape(self.local_path), each))
                found += sorted(map(os.path.normpath, matches)) or [each]
        return found

    def todict(self) -> dict[str, Any]:
        keys = ("packages", "package_dir", "package_data", "ext_modules", "include_dirs")
        return {key: getattr(self, key) for key in keys} | self._attrs


def _dotted(*names: str | None) -> str:
    return ".".join(filter(None, names))
