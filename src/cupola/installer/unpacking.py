"""Unpacks a tar file into a folder, and nowhere else, on every supported Python.

`tarfile`'s own filter is missing before 3.10.12 and 3.11.4, and Debian 12 has 3.11.2.
"""

import os
import shutil
import tarfile
from pathlib import Path


def unpack_tar(archive: Path, folder: Path) -> None:
    """Raises `tarfile.TarError` for a member that is special, or leads out of the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    folder, links = folder.resolve(), []
    with tarfile.open(archive) as opened:
        for member in opened:
            path = _inside(folder, folder / member.name.lstrip("/"), member.name)
            path.parent.mkdir(parents=True, exist_ok=True)
            if member.isdir():
                path.mkdir(exist_ok=True)
            elif member.issym():
                links.append((path, member))
            elif member.islnk():
                shutil.copy2(_inside(folder, folder / member.linkname, member.name), path)
            elif member.isfile() and (content := opened.extractfile(member)):
                with content, path.open("wb") as file:
                    shutil.copyfileobj(content, file)
                path.chmod(0o755 if member.mode & 0o100 else 0o644)
                os.utime(path, (member.mtime, member.mtime))
            else:
                raise tarfile.TarError(f"{member.name} is not a file, a folder or a link")
    # Links come last, when every folder exists, so that nothing is ever written through one.
    for path, member in links:
        path.symlink_to(member.linkname)
    for path, member in links:
        _inside(folder, path, member.name)


def _inside(folder: Path, path: Path, name: str) -> Path:
    real = Path(os.path.realpath(path))
    if not real.is_relative_to(folder):
        raise tarfile.TarError(f"{name} leads outside the archive")
    return real
