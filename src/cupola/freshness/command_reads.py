"""Finds the files that a project's own command reads besides those that it lists."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from cupola.freshness import reads_hook
from cupola.model.steps import Step
from cupola.probe import wrappers

# As in `tools/__pycache__/tables.cpython-312.pyc`, which Python reads in place of its source.
_COMPILED = re.compile(r"__pycache__[/\\]([^./\\]+)\.[^/\\]*pyc$")
_NO_FILES = ("/proc/", "/sys/", "/dev/")


class CommandReads:
    """Has Python report what it opens, and takes the files that a shell script's text names."""

    def __init__(self, step: Step, root: Path, scratch: Path, environ: Mapping[str, str]) -> None:
        self._step = step
        self._root = root
        self._scratch = scratch
        self._environ = environ
        self._folder = Path(tempfile.mkdtemp(dir=scratch))
        shutil.copy(reads_hook.__file__, self._folder / "sitecustomize.py")
        folders = [str(self._folder), environ.get("PYTHONPATH")]
        self.variables = {"PYTHONPATH": os.pathsep.join(filter(None, folders))}

    def found(self, build_folder: Path) -> set[str]:
        """Returns what the command read, less the build's own files, which its `uses` covers."""
        own = (self._scratch, build_folder, self._step.output)
        others = (*_NO_FILES, *(os.path.join(os.path.realpath(each), "") for each in own))
        return {
            path
            for path in self._opened_by_python() | self._named_by_scripts()
            if not os.path.join(os.path.realpath(path), "").startswith(others)
        }

    def _opened_by_python(self) -> set[str]:
        log = self._folder / "opened"
        lines = os.fsdecode(log.read_bytes()).split("\0") if log.exists() else []
        written = {line[1:] for line in lines if line.startswith("w")}
        read = {_COMPILED.sub(r"\1.py", line[1:]) for line in lines if line.startswith("r")}
        found = set()
        for path in read - written:
            if os.path.isfile(path) or (path.endswith(os.sep) and os.path.isdir(path)):
                found.add(path)
            elif self._may_appear(path):
                found.add(os.path.join(os.path.dirname(path), ""))
        return found

    def _may_appear(self, path: str) -> bool:
        """Tells whether the command looked in vain for a file of the project."""
        is_missing = not os.path.exists(path) and os.path.isdir(os.path.dirname(path))
        return is_missing and path.startswith(str(self._root))

    def _named_by_scripts(self) -> set[str]:
        found: set[str] = set()
        for path in (os.path.join(self._root, word) for word in self._step.argv):
            if os.path.isfile(path) and wrappers.is_shell_script(path):
                named = wrappers.named_by(path, self._environ, self._root)
                found.update(named.scripts, named.files)
        return found
