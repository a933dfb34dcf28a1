"""Gives a target, in place of its own files, copies that torch's hipify has translated.

The copies keep their names and their places relative to one another, so no `#include` changes.
They are brought up to date before each build, and the engine judges them like any source.
"""

from __future__ import annotations

import codecs
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cupola.command.arguments import option_values, parse
from cupola.command.options import FORCED_HEADERS, INCLUDE_FOLDERS
from cupola.compat import hipify
from cupola.files.digests import bytes_digest, digest
from cupola.files.writing import write_file
from cupola.model.errors import CupolaError, writing
from cupola.model.project import Flags, Target
from cupola.model.toolchain import Torch
from cupola.probe.includes import IncludeClosure
from cupola.process.forks import forks_delayed, temporary_folder
from cupola.process.locks import lock

_PATH_OPTIONS = (*INCLUDE_FOLDERS, *FORCED_HEADERS)


def own_folders(root: Path, folders: Sequence[Path]) -> list[Path]:
    """Returns the folders inside the project, except those of a Python environment there."""
    inside = (Path(os.path.relpath((root / each).resolve(), root.resolve())) for each in folders)
    return [
        folder
        for folder, place in zip(folders, inside, strict=True)
        if {"..", "site-packages", "dist-packages"}.isdisjoint(place.parts)
    ]


def translated(
    target: Target, root: Path, build_folder: Path, torch: Torch, headers: Sequence[Path]
) -> tuple[Target, list[Path]]:
    """`headers` are the include folders to translate. Also returns the paths looked at."""
    usage, root = target.usage, root.resolve()

    def movable(paths: Sequence[Path]) -> list[Path]:
        # What a command of this build writes is not there yet, or is out of date.
        homes = (torch.root, build_folder)
        return [each for each in paths if not any(map((root / each).is_relative_to, homes))]

    headers = movable(headers)
    flags = (*usage.flags.c, *usage.flags.cxx, *usage.flags.hip)
    # Torch's builder leaves alone what only a flag leads to, and projects count on that.
    named = [Path(each) for each in option_values(flags, _PATH_OPTIONS) if each]
    flagged = movable(own_folders(root, named))
    sources = [root / each for each in movable(target.sources)]
    definitions = " ".join([*flags, *(each.value or "" for each in usage.macros)])
    search = [root / each for each in (*headers, *flagged)]
    closure = IncludeClosure([*sources, *(root / each for each in flagged)], search, definitions)
    chosen = IncludeClosure(sources, search[: len(headers)], definitions).files.keys()

    home = build_folder / "hipify" / target.name
    base = Path(os.path.commonpath([root, *closure.folders, *closure.files]))
    with writing(), lock(home.parent / ".lock"):
        _Copy(home, base, root, torch).update(closure, chosen)

    def moved(path: Path) -> Path:
        whole = root / path
        place = whole.resolve() if whole.is_dir() else whole.parent.resolve() / whole.name
        is_copied = place in closure.folders or place in closure.files or place in closure.links
        return home / place.relative_to(base) if is_copied else path

    # An original stays behind its copy, for the names that the copy lacks: those that only the
    # preprocessor can work out, or that only a header from elsewhere includes.
    last = sorted(closure.computing)

    def redirected(given: Flags) -> Flags:
        words: list[str] = []
        for argument in parse(given, only=_PATH_OPTIONS):
            path = Path(argument.value)
            if argument.value and path in flagged:
                words += argument.with_value(str(moved(path))).words
                if (root / path).is_dir():
                    words.append(f"{argument.name}{path}")
            else:
                words += argument.words
        return (*words, *(f"-idirafter{each}" for each in last))

    includes = []
    for folder in usage.includes:
        includes += [moved(folder), folder] if folder in headers else [folder]
    own = usage.flags
    own = replace(own, c=redirected(own.c), cxx=redirected(own.cxx), hip=redirected(own.hip))
    usage = replace(usage, includes=tuple(includes), flags=own)
    files = {moved(source): options for source, options in target.files.items()}
    copied = replace(target, sources=tuple(map(moved, target.sources)), usage=usage, files=files)
    return copied, [*closure.looked_at, *search, *sources]


class _Copy:
    """Keeps the folder `home` as a translated mirror of `base`."""

    def __init__(self, home: Path, base: Path, root: Path, torch: Torch) -> None:
        self._home = home
        self._root = root
        self._place: Callable[[Path], Path] = lambda path: home / path.relative_to(base)
        self._package = torch.root / "utils/hipify"
        self._record = home.with_name(f".{home.name}.json")

    def update(self, closure: IncludeClosure, chosen: Collection[Path]) -> None:
        links = {self._place(link): self._place(real) for link, real in closure.links.items()}
        self._remove_all_but(set(map(self._place, closure.files)), links)
        for folder in (*closure.folders, *(each.parent for each in closure.files)):
            self._place(folder).mkdir(parents=True, exist_ok=True)
        for link, real in links.items():
            if not link.is_symlink():
                link.symlink_to(real)

        programs = (Path(__file__), Path(hipify.__file__), *sorted(self._package.glob("*.py")))
        tools = digest([bytes_digest(each.read_bytes()) for each in programs])

        def state(path: Path) -> str:
            copy = self._place(path)
            held = copy.read_bytes() if copy.is_file() else b""
            contents = map(bytes_digest, (self._name(path), closure.files[path], held))
            return digest([tools, path in chosen, *contents])

        known: set[str] = set()
        with suppress(OSError, ValueError, TypeError):
            known = set(json.loads(self._record.read_bytes()))
        texts = {
            path: re.sub(rb"\r\n?", b"\n", data.removeprefix(codecs.BOM_UTF8)) + b"\n"
            for path, data in closure.files.items()
            if state(path) not in known
        }
        results = self._hipified({path: text for path, text in texts.items() if path in chosen})
        for path, text in texts.items():
            result = results.get(path, text)
            # hipify adds lines only at the top.
            *added, rest = result.split(b"\n", result.count(b"\n") - text.count(b"\n"))
            marker = b'#line 1 "%s"' % self._name(path)
            write_file(self._place(path), b"\n".join([*added, marker, rest]))
        write_file(self._record, json.dumps(list(map(state, closure.files))).encode())

    def _name(self, path: Path) -> bytes:
        """Returns what messages and `__FILE__` show, as the inside of a C string."""
        shown = path.relative_to(self._root) if path.is_relative_to(self._root) else path
        return re.sub(rb'["\\\n\r?]', lambda found: b"\\%03o" % found[0][0], os.fsencode(shown))

    def _remove_all_but(self, files: Collection[Path], links: Mapping[Path, Path]) -> None:
        for folder, folders, names in os.walk(self._home, topdown=False):
            for path in (Path(folder, each) for each in (*names, *folders)):
                if path.is_symlink():
                    if links.get(path) != path.readlink():
                        path.unlink()
                elif path.is_dir():
                    if not os.listdir(path):
                        path.rmdir()
                elif path not in files:
                    path.unlink()

    def _hipified(self, texts: Mapping[Path, bytes]) -> dict[Path, bytes]:
        if not texts:
            return {}
        with temporary_folder() as folder:
            # Among files that it knows, hipify would rename those that include one another.
            staged = {
                path: Path(folder, f"cupola-{number}{path.suffix}")
                for number, path in enumerate(texts)
            }
            for path, file in staged.items():
                # It would miss a name that begins a file. Its own output begins with a comment.
                start = "" if texts[path].startswith(b"//") else "\n"
                # It reads only UTF-8. This way any bytes come through.
                file.write_text(start + texts[path].decode("latin-1"), "utf-8")
            argv = [sys.executable, "-I", hipify.__file__, str(self._package), str(folder)]
            with forks_delayed():
                done = subprocess.run(argv, capture_output=True, check=False)
            if done.returncode:
                raise CupolaError(
                    "torch's hipify failed",
                    evidence=[str(self._package), *os.fsdecode(done.stderr).splitlines()[-1:]],
                    fix="install torch again, or free some space in TMPDIR",
                )
            return {
                path: file.read_text("utf-8").encode("latin-1") for path, file in staged.items()
            }
