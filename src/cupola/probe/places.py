"""Where Cupola keeps what outlives a build."""

from __future__ import annotations

import os
from pathlib import Path

from platformdirs import user_cache_path

from cupola.model.settings import Settings


def cache_folder(settings: Settings) -> Path:
    return Path(os.path.expanduser(settings.cache_dir) or user_cache_path("cupola")).absolute()
