"""Reads a project's core metadata, and writes the part of it that pip resolves with."""

from __future__ import annotations

import zipfile
from collections.abc import Iterable
from email.parser import HeaderParser
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

_FIELDS_FOR_PIP = ("Requires-Python", "Provides-Extra")


class Metadata:
    def __init__(self, text: str) -> None:
        self.text = text
        self._fields = HeaderParser().parsestr(text)
        self.name: str = self._fields.get("Name", "")
        self.version: str = self._fields.get("Version", "")
        self.requirements: list[Requirement] = []
        self._invalid: list[str] = []
        """pip judges these requirements."""
        for each in self._fields.get_all("Requires-Dist", []):
            try:
                self.requirements.append(Requirement(each))
            except InvalidRequirement:
                self._invalid.append(each)

    @classmethod
    def of_folder(cls, folder: Path) -> Metadata:
        return cls((folder / "METADATA").read_text("utf-8", "replace"))

    @classmethod
    def of_wheel(cls, wheel: Path) -> Metadata:
        with zipfile.ZipFile(wheel) as archive:
            names = (each for each in archive.namelist() if each.endswith(".dist-info/METADATA"))
            return cls(archive.read(min(names, key=len)).decode(errors="replace"))

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    def write(
        self, folder: Path, listed_version: str, requirements: Iterable[str] | None = None
    ) -> Path:
        """Returns a new `.dist-info` folder, with other requirements if they are given.

        pip refuses an sdist whose version is not the one that the index lists. Many a `setup.py`
        adds the machine's CUDA or the date to it.
        """
        wanted = map(str, self.requirements) if requirements is None else requirements
        lines = [
            "Metadata-Version: 2.1",
            f"Name: {self.name}",
            f"Version: {listed_version or self.version}",
            *(f"{name}: {text}" for name, text in self._fields.items() if name in _FIELDS_FOR_PIP),
            *(f"Requires-Dist: {each}" for each in (*wanted, *self._invalid)),
        ]
        written = folder / f"{self.name.replace('-', '_')}.dist-info"
        written.mkdir()
        (written / "METADATA").write_text("\n".join(lines) + "\n", "utf-8")
        return written
