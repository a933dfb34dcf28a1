"""Reads and changes a project's core metadata."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping
from contextlib import suppress
from email.parser import HeaderParser
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from cupola.wheels.archive import write_archive


class Metadata:
    def __init__(self, text: str) -> None:
        self.text = text
        fields = HeaderParser().parsestr(text)
        self.name: str = fields.get("Name", "")
        self.version: str = fields.get("Version", "")
        self.pythons: str = fields.get("Requires-Python", "")
        self.requirements: dict[str, Requirement] = {}
        """The valid ones, by their text. pip judges the others."""
        for each in fields.get_all("Requires-Dist", []):
            with suppress(InvalidRequirement):
                self.requirements[each] = Requirement(each)

    @classmethod
    def of_folder(cls, folder: Path) -> Metadata:
        name = "PKG-INFO" if folder.suffix == ".egg-info" else "METADATA"
        return cls((folder / name).read_text("utf-8", "replace"))

    @classmethod
    def of_wheel(cls, wheel: Path) -> Metadata:
        with zipfile.ZipFile(wheel) as archive:
            return cls(archive.read(_member(archive, "METADATA")).decode(errors="replace"))

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    def with_field(self, name: str, old: str, new: str) -> Metadata:
        """Returns a copy with another value in one field, or without it if `new` is empty."""
        line = f"{name}: {new}\n" if new else ""
        text = self.text.replace("\r\n", "\n").removesuffix("\n") + "\n"
        return Metadata(text.replace(f"\n{name}: {old}\n", f"\n{line}", 1))

    def with_requirements(self, replacements: Mapping[Requirement, str]) -> Metadata:
        changed = self
        for text, requirement in self.requirements.items():
            if requirement in replacements:
                changed = changed.with_field("Requires-Dist", text, replacements[requirement])
        return changed

    def write_for_pip(self, folder: Path, listed_version: str) -> Path:
        """Returns a new `.dist-info` folder.

        pip refuses an sdist whose version is not the one that the index lists, and many a
        `setup.py` adds the machine's CUDA or the date to it.
        """
        listed = self.with_field("Version", self.version, listed_version or self.version)
        written = folder / f"{self.name.replace('-', '_')}.dist-info"
        written.mkdir()
        (written / "METADATA").write_text(listed.text, "utf-8")
        return written

    def write_into(self, wheel: Path, folder: Path) -> Path:
        """Returns a copy of the wheel in `folder`, with this metadata."""
        with zipfile.ZipFile(wheel) as archive:
            about, record = _member(archive, "METADATA"), _member(archive, "RECORD")
            members = (
                (each, self.text.encode() if each is about else archive.read(each))
                for each in archive.infolist()
                if each is not record
            )
            write_archive(folder / wheel.name, members, record)
        return folder / wheel.name


def _member(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    """Finds a file of the wheel's own `.dist-info`, which a vendored package may have too."""
    found = (each for each in archive.infolist() if each.filename.endswith(f".dist-info/{name}"))
    return min(found, key=lambda each: each.filename.count("/"))
