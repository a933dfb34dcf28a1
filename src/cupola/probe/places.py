"""Where Cupola keeps what outlives a build."""

from __future__ import annotations

import atexit
import os
import shutil
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

from cupola.model.settings import Settings


def cache_folder(settings: Settings) -> Path:
    return Path(os.path.expanduser(settings.cache_dir) or user_cache_path("cupola")).absolute()


def folder_until_exit(prefix: str) -> Path:
    """A temporary one. A forked child that ends leaves it to this process."""
    made, owner = tempfile.mkdtemp(prefix=prefix), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(made, ignore_errors=True)

    return Path(made)
