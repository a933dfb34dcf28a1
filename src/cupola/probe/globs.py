"""Expands globs as `glob.glob(recursive=True)` does, but safely among symbolic links."""

from __future__ import annotations

import glob
import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path


def expand_glob(pattern: str, root: Path | str = "", *, aliases: bool = False) -> list[str]:
    """Returns the sorted paths that match, from `root` unless the pattern is absolute.

    `**` enters each folder once, and follows no link that points up. With `aliases` it also gives
    the names that links lend to a folder, as `include/p -> ..` does for `<p/x.h>`.
    """
    parts = pattern.replace(os.sep, "/").split("/")
    if "**" not in parts:
        return sorted(glob.glob(pattern, root_dir=root or None))
    index = parts.index("**")
    before, after = "/".join([*parts[:index], ""]), "/".join(parts[index + 1 :] or ["*"])
    found = set()
    for top in glob.glob(before, root_dir=root or None) if before else [""]:
        for folder in _folders(top, Path(root), aliases=aliases):
            found.update(expand_glob(glob.escape(folder) + after, root, aliases=aliases))
    return sorted(found)


def points_up(link: Path) -> bool:
    """Returns whether a link leads to a folder that holds the link, which makes a loop."""
    target = os.path.realpath(link)
    return any(
        Path(os.path.realpath(each)).is_relative_to(target) for each in link.absolute().parents
    )


def _folders(top: str, root: Path, *, aliases: bool) -> Iterator[str]:
    """Yields `top` and the folders below it, each ending in a slash. Links are entered last."""
    seen = set()
    above_root = Path(os.path.realpath(root)).parents
    queue = deque([(top, 0)])
    while queue:
        folder, links_followed = queue.popleft()
        real = os.path.realpath(root / folder)
        may_repeat = aliases and links_followed == 1
        if real in seen and not may_repeat:
            continue
        seen.add(real)
        yield folder
        for each in sorted(glob.glob("*/", root_dir=root / folder)):
            inner = folder + each.replace(os.sep, "/")
            path = root / inner
            if not path.is_symlink():
                queue.appendleft((inner, links_followed))
                continue
            is_alias = aliases and links_followed == 0
            if not points_up(path) or (is_alias and path.resolve() not in above_root):
                queue.append((inner, links_followed + 1))
