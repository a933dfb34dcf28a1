"""Finds, unpacks or downloads the source that the user named."""

from __future__ import annotations

import os
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from cupola.installer.pip import run_pip
from cupola.installer.unpacking import unpack_tar
from cupola.model.errors import CupolaError

_ARCHIVES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar", ".zip")
_EXTRAS = re.compile(r"(.+?)(\[[\w\s,.-]*\])?")
_MARKERS = ("setup.py", "pyproject.toml")
_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, EOFError, OSError, OverflowError, zlib.error)


class Source(NamedTuple):
    folder: Path
    extras: Collection[str]


def obtain(spec: str, work: Path, environ: Mapping[str, str]) -> Source:
    """`work` is an empty folder for whatever has to be downloaded or unpacked."""
    spec = spec.strip()
    match = _EXTRAS.fullmatch(spec)
    name, listed = (match[1], match[2] or "") if match and not Path(spec).exists() else (spec, "")
    extras = re.findall(r"[\w.-]+", listed)
    path = Path(os.path.expanduser(name))
    if path.name in _MARKERS and path.is_file():
        path = path.parent
    is_url = "://" in spec
    like_path = not is_url and (
        "/" in name or name.startswith(".") or name.endswith((*_ARCHIVES, ".whl"))
    )
    if path.is_dir() and (like_path or is_project(path)):
        return Source(_project(path.absolute(), spec), extras)
    if like_path:
        return Source(_unpack(path, work), extras)
    return _download(spec, work, environ)


def is_project(folder: Path) -> bool:
    return any(os.path.isfile(folder / marker) for marker in _MARKERS)


def _project(folder: Path, spec: str) -> Path:
    if not is_project(folder):
        raise CupolaError(
            f"{spec} has no setup.py or pyproject.toml", fix="name the folder that holds one"
        )
    return folder


def _unpack(archive: Path, work: Path) -> Path:
    if not archive.is_file():
        raise CupolaError(
            f"{archive} does not exist", fix="name a folder, an sdist or a requirement"
        )
    if archive.suffix == ".whl":
        raise CupolaError(
            f"{archive} is already built", fix="install it with pip, or name its sdist"
        )
    folder = work / "source"
    try:
        if zipfile.is_zipfile(archive):
            shutil.unpack_archive(archive, folder, "zip")
        else:
            unpack_tar(archive, folder)
    except _DAMAGED as error:
        raise CupolaError(
            f"{archive} can't be unpacked as an sdist",
            evidence=str(error).splitlines()[:1],
            fix="download it again, or unpack it and name the folder",
        ) from error
    inside = list(folder.glob("*"))
    return _project(inside[0] if len(inside) == 1 and inside[0].is_dir() else folder, str(archive))


def _download(spec: str, work: Path, environ: Mapping[str, str]) -> Source:
    extras: set[str] = set()
    try:
        extras = Requirement(spec).extras
    except InvalidRequirement as error:
        if "://" not in spec:
            raise CupolaError(
                f"{spec!r} is not a folder, an sdist or a requirement",
                evidence=str(error).splitlines(),
                fix="write it as for pip, such as torch-scatter==2.1.2",
            ) from error
    # pip has no way to fetch without running the project's setup.py, which may fail for want of
    # build requirements. By then it has unpacked the source, and is told to leave it.
    unpacked = work / "pip"
    unpacked.mkdir()
    options = ["--no-deps", "--no-binary=:all:", "--no-build-isolation", "--no-clean"]
    failure: tuple[str, ...] = ()
    try:
        run_pip(["download", *options, f"--dest={work / 'archive'}", spec], environ, unpacked)
    except CupolaError as error:
        failure = error.evidence
    folders = [
        *sorted(unpacked.glob("pip-download-*/*/"), key=lambda each: -each.stat().st_mtime),
        *unpacked.glob("pip-req-build-*/"),
    ]
    subfolder = re.search(r"[#&]subdirectory=([^&]+)", spec)
    for folder in folders:
        if is_project(project := folder / (subfolder[1] if subfolder else "")):
            return Source(project, extras)
    for archive in (work / "archive").glob("*"):
        return Source(_unpack(archive, work), extras)
    raise CupolaError(
        f"pip found no source distribution of {spec}",
        evidence=failure,
        fix="check the name and version; if it has only wheels, name its git URL or folder",
    )
