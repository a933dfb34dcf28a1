"""Makes one wheel of a script that calls `setup` several times, where a backend expects one."""

from __future__ import annotations

import importlib
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cupola.setup_py.script import Script

_OUTPUT_OPTIONS = {"bdist_wheel": "--dist-dir", "dist_info": "--output-dir"}
_earlier: list[Any] = []
"""Holds the distributions that this process has made."""


def setup(script: Script, original: Callable[..., Any], **attrs: Any) -> Any:
    """Each later call takes over what the one before it has built, and what that depends on."""
    options = [option for command, option in _OUTPUT_OPTIONS.items() if command in sys.argv]
    in_backend = "setuptools.build_meta" in sys.modules
    if _earlier and in_backend and options and options[0] in sys.argv:
        script.note(
            "put what every call of setup() builds into one wheel, with the last one's name"
        )
        _take_over(_earlier[-1], attrs, Path(sys.argv[sys.argv.index(options[0]) + 1]))
    _earlier.append(original(**attrs))
    return _earlier[-1]


def _take_over(earlier: Any, attrs: dict[str, Any], output: Path) -> None:
    for wheel in output.glob("*.whl"):
        wheel.unlink()
    for folder in [*output.glob("*.dist-info"), *output.glob("*.egg-info")]:
        shutil.rmtree(folder)
    _forget_made_folders()
    # A wheel gets everything in this folder.
    built = {"build_lib": earlier.get_command_obj("build").build_lib}
    attrs["options"] = {**attrs.get("options", {}), "build": built}
    attrs["install_requires"] = [earlier.install_requires, attrs.get("install_requires") or []]
    if earlier.has_ext_modules():
        attrs["has_ext_modules"] = lambda: True


def _forget_made_folders() -> None:
    """distutils makes no folder twice, even if it has been removed since."""
    names = vars(importlib.import_module("distutils.dir_util"))
    (names.get("SkipRepeatAbsolutePaths") or names["_path_created"]).clear()
