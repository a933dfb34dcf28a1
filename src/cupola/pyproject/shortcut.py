"""Answers a `cupola build` that has nothing to do, without reading the project."""

from __future__ import annotations

import os
import runpy
import sys
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType, SimpleNamespace
from typing import Any

from cupola.files.digests import bytes_digest
from cupola.freshness.stamps import SHELL_VARIABLES, machine, stamped
from cupola.model.settings import variable
from cupola.probe.build_dirs import own_build_dir

STAMP = ".cupola-stamp"


def project_root() -> Path:
    here = Path.cwd()
    folders = (each for each in (here, *here.parents) if (each / "pyproject.toml").is_file())
    return next(folders, here)


def build_dir_of(root: Path, environ: Mapping[str, str]) -> Path:
    given = variable(environ, "CUPOLA_BUILD_DIR")
    return own_build_dir(root, root / (os.path.expanduser(given.value) if given else "build"))


def request_key(root: Path, request: object, environ: Mapping[str, str]) -> str:
    """An option or a `configure` function may read any variable."""
    variables = sorted(item for item in environ.items() if item[0] not in SHELL_VARIABLES)
    return bytes_digest(ascii([root, request, variables, machine()]).encode())


def unchanged_build(request: object, environ: Mapping[str, str]) -> str:
    """Returns the last line of the same earlier build, or "" if anything has changed since."""
    root = project_root()
    value = stamped(stamp := build_dir_of(root, environ) / STAMP)
    if not value or value["key"] != request_key(root, request, environ):
        return ""
    # The function may write a header, too.
    if (replay := value["configure"]) and not (
        _configures_as_before(root, replay) and stamped(stamp)
    ):
        return ""
    return str(value["line"])


def _configures_as_before(root: Path, before: dict[str, Any]) -> bool:
    """The function may read anything at all, so it runs again, with the answers that it got."""
    given = SimpleNamespace(root=root, found=before["found"].__getitem__, **before["given"])
    given.options = MappingProxyType(given.options)
    sys.path.insert(0, str(Path(before["file"]).parent))
    try:
        runpy.run_path(before["file"])[before["function"]](given)
    except Exception:
        # It asked something new, or it fails. The full build will tell which.
        return False
    finally:
        del sys.path[0]
    return bool(repr([given.targets, given.defaults]) == before["result"])
