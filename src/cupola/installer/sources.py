"""Finds, unpacks or downloads the source that the user named."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from cupola.installer.pip import Client, Pip, PipError, Source, Stop
from cupola.installer.unpacking import unpack_tar
from cupola.installer.work import new_folder
from cupola.model.errors import CupolaError

_ARCHIVES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar", ".zip")
_EXTRAS = re.compile(r"(.+?)(\[[\w\s,.-]*\])?")
_URL = re.compile(r"://|\bfile:")
_OPEN_FILE = re.compile(r"/dev/stdin|/dev/fd/\d+|/proc/self/fd/\d+")
_MARKERS = ("setup.py", "pyproject.toml")
_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, EOFError, OSError, OverflowError, zlib.error)


def obtain(spec: str, work: Path, pip: Pip) -> Path:
    """Returns the project's folder. `work` takes whatever has to be downloaded or unpacked."""
    path, _ = _local(spec)
    if path is None:
        return _download(spec.strip(), work, pip)
    return _project(path.absolute(), spec) if path.is_dir() else _unpack(path, work)


def for_pip(spec: str, work: Path) -> str:
    """Checks a spec, and returns it as pip has to be given it.

    pip would look on the index for the name of a folder, and takes a damaged archive badly.
    """
    path, extras = _local(spec)
    if path is None:
        _check_requirement(spec.strip())
        return spec.strip()
    if path.is_dir():
        _project(path, spec)
    elif not (path.suffix == ".whl" and path.is_file()):
        _unpack(path, new_folder(work))
    # A URL takes no extras, but keeps pip from reading a path's own `;` or `[`.
    return f"{path.absolute()}{extras}" if extras else path.absolute().as_uri()


def rereadable(file: str, work: Path) -> str:
    """Copies a requirements file that is a pipe, as in `-r <(uv export)`.

    pip can't reach this process's pipes, and may run more than once.
    """
    if file == "-":
        content = sys.stdin.buffer.read()
    elif _OPEN_FILE.fullmatch(file) and os.path.exists(file):
        content = Path(file).read_bytes()
    else:
        return os.path.expanduser(file)
    copy = new_folder(work) / "requirements.txt"
    copy.write_bytes(content)
    return str(copy)


def _local(spec: str) -> tuple[Path | None, str]:
    """Returns the path that a spec names, if it names one, and its extras with their brackets."""
    spec = spec.strip()
    match = _EXTRAS.fullmatch(spec)
    name, extras = (match[1], match[2] or "") if match and not os.path.exists(spec) else (spec, "")
    path = Path(os.path.expanduser(name))
    if path.name in _MARKERS and os.path.isfile(path):
        path = path.parent
    like_path = not _URL.search(spec) and (
        "/" in name or name.startswith(".") or name.endswith((*_ARCHIVES, ".whl"))
    )
    return (path if like_path or is_project(path) else None), extras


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


def _check_requirement(spec: str) -> None:
    try:
        Requirement(spec)
    except InvalidRequirement as error:
        if not _URL.search(spec):
            raise CupolaError(
                f"{spec!r} is not a folder, an sdist or a requirement",
                evidence=str(error).splitlines(),
                fix="write it as for pip, such as torch-scatter==2.1.2",
            ) from error


class _Download(Client):
    """Stops pip as soon as it has unpacked or cloned a source."""

    folder: Path | None = None

    def metadata(self, source: Source) -> Path:
        self.folder = source.folder
        raise Stop

    def resolved(self, *_: object) -> None:
        raise Stop


def _download(spec: str, work: Path, pip: Pip) -> Path:
    _check_requirement(spec)
    client = _Download()
    failure: tuple[str, ...] = ()
    try:
        pip.look(["--no-deps", "--no-binary=:all:", "--ignore-installed", spec], client, work)
    except PipError as error:
        failure = error.evidence
    if client.folder is None:
        raise CupolaError(
            f"pip found no source distribution of {spec}",
            evidence=failure,
            fix="check the name and version; if it has only wheels, name its git URL or folder",
        )
    return _project(client.folder, spec)
