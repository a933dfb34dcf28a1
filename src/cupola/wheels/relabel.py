"""Gives a finished wheel a local version, whichever backend made it."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.version import Version

from cupola.config.version import with_local
from cupola.model.errors import CupolaError
from cupola.wheels.archive import Member, write_archive

# The signatures are of the old RECORD.
_REPLACED = ("RECORD", "RECORD.jws", "RECORD.p7s")
_VERSION_LINE = re.compile(rb"(?im)^Version:[^\r\n]*")


def relabel(wheel: Path, parts: Sequence[str], folder: Path) -> Path:
    """Writes the wheel into `folder`, with these parts added to its version."""
    try:
        name, old, tags = wheel.name.split("-", 2)
        version = with_local(Version(old), parts)
        stem = f"{name}-{version}"
        path = folder / f"{stem}-{tags}"
        with zipfile.ZipFile(wheel) as archive:
            [record] = filter(re.compile(r"[^/]+\.dist-info/RECORD").fullmatch, archive.namelist())
            members = _members(archive, record.removesuffix("/RECORD"), stem, version)
            write_archive(
                path, members, _renamed(archive.getinfo(record), f"{stem}.dist-info/RECORD")
            )
    except (ValueError, zipfile.BadZipFile) as error:
        raise CupolaError(
            f"{wheel.name} is not a well-formed wheel, so its version can't be changed",
            evidence=["a wheel is a zip file, NAME-VERSION-TAGS.whl, with one .dist-info/RECORD"],
            fix="correct the project's build script",
        ) from error
    return path


def _members(archive: zipfile.ZipFile, old: str, new: str, version: Version) -> Iterator[Member]:
    for entry in archive.infolist():
        top, slash, rest = entry.filename.partition("/")
        data = archive.read(entry)
        if top == old:
            if rest in _REPLACED:
                continue
            if rest == "METADATA":
                data = _VERSION_LINE.sub(f"Version: {version}".encode(), data, count=1)
            top = f"{new}.dist-info"
        # setuptools puts a build number in this folder's name, but not in the other's.
        elif slash and top.endswith(".data"):
            top = f"{new}.data"
        yield _renamed(entry, top + slash + rest), data


def _renamed(entry: zipfile.ZipInfo, name: str) -> zipfile.ZipInfo:
    copy = zipfile.ZipInfo(name, entry.date_time)
    copy.external_attr = entry.external_attr
    return copy
