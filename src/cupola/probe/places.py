"""Chooses the folders in which Cupola keeps what outlives a build."""

from __future__ import annotations

import atexit
import os
import shutil
import stat
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from cupola.model.settings import Settings


def cache_folder(settings: Settings) -> Path:
    if settings.cache_dir:
        return Path(os.path.expanduser(settings.cache_dir)).absolute()
    return user_cache_folder("cupola")


def make_cache_folder(settings: Settings) -> None:
    """The default folder is private. One that the user names may be a team's, as the umask says."""
    mode = 0o777 if settings.cache_dir else 0o700
    cache_folder(settings).mkdir(mode, parents=True, exist_ok=True)


def user_cache_folder(name: str) -> Path:
    """Returns the usual cache folder, or a private temporary one if that can't be made."""
    # With no home, platformdirs either raises or leaves the `~` in the path.
    with suppress(RuntimeError):
        usual = user_cache_path(name)
        if usual.is_absolute() and (os.path.isdir(usual) or can_write(usual)):
            return usual
    return _temporary_home() / name


def can_write(folder: Path) -> bool:
    """Returns whether this process may write in the folder, or may make it."""
    nearest = next(filter(os.path.exists, (folder, *folder.parents)), folder)
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)


def user_id() -> int:
    """Returns 0 on Windows, where the folders that Cupola uses are each user's own."""
    return 0 if sys.platform == "win32" else os.geteuid()


def is_private(folder: Path) -> bool:
    """Returns whether it is a real folder of this user's, which no one else may enter."""
    with suppress(OSError):
        found = folder.lstat()
        is_closed = found.st_uid == user_id() and not found.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
        return stat.S_ISDIR(found.st_mode) and (is_closed or sys.platform == "win32")
    return False


def folder_until_exit(prefix: str) -> Path:
    """Makes a temporary folder that is removed when this process exits, but not a forked child."""
    made, owner = tempfile.mkdtemp(prefix=prefix), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(made, ignore_errors=True)

    return Path(made)


@cache
def _temporary_home() -> Path:
    """Returns this user's temporary folder, unless another user could have planted it."""
    try:
        folder = Path(tempfile.gettempdir(), f"cupola-user-{user_id()}")
        with suppress(OSError):
            folder.mkdir(0o700)
        return folder if is_private(folder) else folder_until_exit("cupola-user-")
    except OSError:
        # Nothing at all can be written, which a module that was built ahead of time does not need.
        return Path(os.path.abspath(os.devnull))
