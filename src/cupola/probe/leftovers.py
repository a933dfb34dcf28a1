"""Recognizes what Cupola's builds have left in a project, whatever folders they were given."""

from __future__ import annotations

import os
import re
from pathlib import Path

# Each has the names of some things that Cupola makes in a folder, and files that prove it did.
_KINDS = (
    # The top of a build folder, which may hold the user's files too.
    (r"compile_commands\.json|lock|checkouts|\.cupola-.+", (".cupola-checkout",)),
    (r"compile_commands\.json|lock|\.cupola-.+", (".cupola-links",)),
    # The cache's folder.
    (r"v1|jit|last-build-\d+|profile\.(json|html)", ("v1/totals.json", "v1/lock")),
)
_IN_A_FOLDER_OF_STEPS = ("build.log", "records", "lock")


def is_leftover(path: Path) -> bool:
    """Returns whether the file or folder is wholly Cupola's, and so holds commands or objects."""
    return _holds(path, _IN_A_FOLDER_OF_STEPS) or any(
        re.fullmatch(names, path.name) and _holds(path.parent, proof) for names, proof in _KINDS
    )


def _holds(folder: Path, names: tuple[str, ...]) -> bool:
    return all(os.path.exists(folder / name) for name in names)
