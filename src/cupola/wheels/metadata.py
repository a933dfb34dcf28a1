"""The `[project]` table, as the files that installers read."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from packaging.version import Version
from pyproject_metadata import ConfigurationError, License, StandardMetadata

from cupola.config.checkout import Checkout
from cupola.config.layout import import_name
from cupola.model.errors import CupolaError


class Metadata:
    def __init__(self, checkout: Checkout, version: Version) -> None:
        self._root = checkout.root
        project = checkout.document.values["project"]
        if others := [each for each in project.get("dynamic", ()) if each != "version"]:
            raise CupolaError(
                f"project.dynamic lists {others[0]}, but Cupola computes only the version",
                fix=f"write {others[0]} in [project]",
            )
        static = {**project, "version": str(version), "dynamic": []}
        try:
            self._standard = StandardMetadata.from_pyproject(
                {"project": static}, checkout.root, allow_extra_keys=False
            )
            self.text = bytes(self._standard.as_rfc822())
        except ConfigurationError as error:
            raise CupolaError(f"{checkout.document.path}: {error}", fix="correct it") from None
        self.stem = f"{import_name(checkout.name)}-{version}"

    @property
    def scripts(self) -> set[str]:
        return {*self._standard.scripts, *self._standard.gui_scripts}

    @property
    def own_files(self) -> list[Path]:
        """Those that the table names."""
        readme = self._standard.readme
        return [*self._licences, *([self._root / readme.file] if readme and readme.file else [])]

    def dist_info(self, more_scripts: Mapping[str, str] = {}) -> dict[str, bytes]:
        standard = self._standard
        scripts = {**standard.scripts, **more_scripts}
        groups = {"console_scripts": scripts, "gui_scripts": standard.gui_scripts}
        entry_points = "".join(
            f"[{group}]\n"
            + "".join(f"{name} = {value}\n" for name, value in entries.items())
            + "\n"
            for group, entries in (groups | standard.entrypoints).items()
            if entries
        )
        files = {"METADATA": self.text}
        files |= {"entry_points.txt": entry_points.encode()} if entry_points else {}
        return files | {
            f"licenses/{each.relative_to(self._root).as_posix()}": each.read_bytes()
            for each in self._licences
        }

    @property
    def _licences(self) -> list[Path]:
        licence, files = self._standard.license, self._standard.license_files
        if files is None:
            patterns = ("LICEN[CS]E*", "COPYING*", "NOTICE*")
            files = [each for pattern in patterns for each in self._root.glob(pattern)]
            files += [licence.file] if isinstance(licence, License) and licence.file else []
        paths = (self._root / each for each in files)
        return sorted({each for each in paths if each.is_file() and ".." not in each.parts})
