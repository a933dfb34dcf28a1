"""Builds one cell's wheel, with the Cupola in its environment."""

from __future__ import annotations

import configparser
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from cupola.matrix.environment import Environment
from cupola.matrix.log import Log
from cupola.model.errors import CupolaError
from cupola.model.system import as_text

_LINES_SHOWN = 8
_IN_A_MATRIX = {
    "fix: pip install torch": "fix: name its versions with --torch",
    "fix: install that module,": "fix: add that module with --with,",
    "fix: unset CUPOLA_GPU": "fix: give --cuda a version in place of cpu",
}
"""What is installed or set by hand would not reach a cell."""


def build_wheel(
    source: Path,
    settings: Mapping[str, Sequence[str]],
    environment: Environment,
    work: Path,
    log: Log,
    say: Callable[[str], None],
) -> Path:
    environ = {**environment.environ, **_own_folders(work, environment.environ)}
    options = [f"-C{name}={value}" for name, values in settings.items() for value in values]
    command: list[str | Path] = [environment.python, "-m", "cupola", "wheel", source, *options]
    ending: list[str] = []

    def show(line: str) -> None:
        """The error waits for the end of the matrix, and the wheel is not yet in its place."""
        if ending or line.startswith("error: "):
            ending.append(line)
        elif not line.startswith(("wrote ", "building ")):
            say(f"  {line}")

    works, lines = log.run([*command, "-o", work / "wheel"], environ, show)
    if works:
        return next((work / "wheel").glob("*.whl"))
    if not ending:
        raise CupolaError("the build ended unexpectedly", evidence=lines[-_LINES_SHOWN:])
    raise _failure(ending, log)


def _own_folders(work: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """setuptools packs whatever an earlier build left in its folder, for any torch or CUDA."""
    config = configparser.RawConfigParser()
    config.read(environ.get("DIST_EXTRA_CONFIG", ()), "utf-8")
    config.read_dict({"build": {"build_base": str(work / "build").replace("%", "%%")}})
    with (work / "setup.cfg").open("w", encoding="utf-8") as file:
        config.write(file)
    return {
        "DIST_EXTRA_CONFIG": str(work / "setup.cfg"),
        "CUPOLA_BUILD_DIR": str(work / "build"),
        "TMPDIR": str(work),
    }


def _failure(ending: Sequence[str], log: Log) -> CupolaError:
    """The logs that it names go with the work folder, so they are copied into the cell's."""
    kept = []
    for line in ending:
        named = re.fullmatch(r"\s*full log: (.+)", line)
        if named and os.path.isfile(named[1]):
            log.write(f"--- {named[1]}\n{as_text(Path(named[1]).read_bytes())}")
        else:
            kept.append(line)
    text = "\n".join(kept).removeprefix("error: ")
    for general, particular in _IN_A_MATRIX.items():
        text = text.replace(general, particular)
    return CupolaError(text)
