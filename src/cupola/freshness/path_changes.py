"""Detects a symbolic link or a folder that was changed on the path to a file."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from cupola.probe.programs import changed_at


def folders_to(paths: Iterable[str]) -> dict[str, int]:
    """Returns the inodes of the folders on the way to these paths."""
    return {path: each.st_ino for path, each in _route(paths).items() if stat.S_ISDIR(each.st_mode)}


def rerouted(
    paths: Iterable[str],
    since: int,
    known: Mapping[str, int],
    stayed: Callable[[str], bool] = lambda _: False,
) -> bool:
    """Tells whether a link on the way to these paths was made, or a folder renamed, after `since`.

    `known` is what `folders_to` gave at that time, for any paths. `stayed` tells whether one of
    those folders has certainly been in its place ever since.
    """
    changed = {path: each for path, each in _route(paths).items() if changed_at(each) > since}
    for path, each in changed.items():
        if stat.S_ISLNK(each.st_mode):
            return True
        # Renaming a folder changes it and its parent, but so does a new file in each of them.
        if stat.S_ISDIR(each.st_mode) and path != (up := os.path.dirname(path)) and up in changed:
            is_the_same = known.get(path) == each.st_ino and stayed(path)
            if not is_the_same:
                return True
    return False


def _route(paths: Iterable[str]) -> dict[str, os.stat_result]:
    """Returns the status of the paths and of the folders and links that lead to them."""
    found: dict[str, os.stat_result] = {}
    real: dict[str, str] = {}
    waiting, visited = set(paths), set()
    while waiting:
        if (path := waiting.pop()) in visited:
            continue
        visited.add(path)
        folder, name = os.path.split(path)
        waiting.add(folder)
        if name in ("", os.curdir, os.pardir) and folder != path:
            continue
        if folder not in real:
            real[folder] = os.path.realpath(folder)
        with suppress(OSError):
            path = os.path.join(real[folder], name)
            found[path] = os.lstat(path)
            if stat.S_ISLNK(found[path].st_mode):
                waiting.add(os.path.join(real[folder], os.readlink(path)))
    return found
