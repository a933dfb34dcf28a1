"""Checks, before anything is compiled, that a project's files are there."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from cupola.model.errors import CupolaError
from cupola.model.project import Project, Target
from cupola.model.system import as_text

_SUBMODULE_PATH = re.compile(r'(?m)^\s*path\s*=\s*"?(.*?)"?\s*$')


def check_sources(project: Project) -> None:
    empty = list(empty_submodules(project.root))
    outputs = {path for each in project.targets for path in (each.output, *each.products)}
    for target in project.targets:
        flags = target.usage.flags
        by_flag = [Path(flag[2:]) for flag in (*flags.cxx, *flags.cuda) if flag.startswith("-I")]
        if not target.optional:
            paths = (*target.sources, *target.usage.includes, *by_flag)
            check_submodules(project.root, target.name, paths, empty)
            _check_files(project.root, target, outputs)


def empty_submodules(root: Path) -> Iterator[Path]:
    for folder in (root, *root.parents):
        listing = folder / ".gitmodules"
        if os.path.isfile(listing):
            for path in _SUBMODULE_PATH.findall(as_text(listing.read_bytes())):
                if not any((folder / path).glob("*")):
                    yield folder / path


def check_submodules(root: Path, user: str, paths: Iterable[Path], empty: list[Path]) -> None:
    for path in paths:
        for submodule in empty:
            if Path(os.path.normpath(root / path)).is_relative_to(submodule):
                raise CupolaError(
                    f"the git submodule {os.path.relpath(submodule, root)} is empty",
                    evidence=[f"{user} needs {path}"],
                    fix="git submodule update --init --recursive",
                )


def _check_files(root: Path, target: Target, outputs: set[Path]) -> None:
    if not (target.sources or target.objects or target.linked or target.command):
        raise CupolaError(
            f"the extension {target.name} has no sources",
            evidence=[f"a glob in setup.py may have matched nothing under {root}"],
            fix="correct the pattern; in an sdist, add the files to MANIFEST.in",
        )
    for source in (*target.sources, *target.objects):
        path = root / source
        if path.is_file() or Path(os.path.normpath(path)) in outputs:
            continue
        if re.search(r"[*?]", str(source)):
            matches = Path(path.anchor).glob(str(path.relative_to(path.anchor)))
            found = "is not expanded by setuptools" if any(matches) else "matches nothing"
            raise CupolaError(
                f"the pattern {source}, among the sources of {target.name}, {found}",
                fix="list the files, or expand the pattern with glob.glob() in setup.py",
            )
        near = difflib.get_close_matches(path.name, [each.name for each in path.parent.glob("*")])
        raise CupolaError(
            f"the source {source} of {target.name} does not exist",
            evidence=[f"looked for {path}", *(f"there is a {name} beside it" for name in near[:1])],
            fix="correct the path in setup.py; in an sdist, add the file to MANIFEST.in",
        )
