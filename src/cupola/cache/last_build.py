"""Keeps the record of a user's last build in the cache's folder, for `cupola profile`.

It holds commands, whose macros may be secrets, so each user has a private folder for it.
"""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from cupola.files.writing import write_private
from cupola.model.history import FILE, History
from cupola.model.settings import Settings
from cupola.probe.places import cache_folder, is_private, make_cache_folder, user_id

_PAGE_TITLE = b"<title>Build profile</title>"


def last_build_file(settings: Settings) -> Path:
    return cache_folder(settings) / f"last-build-{user_id()}" / FILE


def keep_last_build(settings: Settings, text: str) -> None:
    path = last_build_file(settings)
    with suppress(OSError):
        make_cache_folder(settings)
        path.parent.mkdir(0o700, exist_ok=True)
        # Earlier releases kept it here, where anyone could read it.
        _remove_record(cache_folder(settings))
        if is_private(path.parent):
            write_private(path, text)


def remove_last_builds(settings: Settings) -> None:
    """Removes other users' records too, where this user may."""
    _remove_record(home := cache_folder(settings))
    for folder in home.glob("last-build-[0-9]*"):
        if not folder.is_symlink() and _remove_record(folder):
            with suppress(OSError):
                os.rmdir(folder)


def _remove_record(folder: Path) -> bool:
    """Removes the record and its page, unless they are someone's own files with those names."""
    record = folder / FILE
    try:
        History.from_json(record.read_bytes())
        record.unlink()
    except (OSError, ValueError):
        return False
    with suppress(OSError):
        if _PAGE_TITLE in (page := record.with_suffix(".html")).read_bytes():
            page.unlink()
    return True
