"""Gives a target, in place of its own files, copies that torch's hipify has translated.

The copies keep their names and their places relative to one another, so no `#include` changes.
They are brought up to date before each build, and the engine judges them like any source.
"""

from __future__ import annotations

import codecs
import hashlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from cupola.compat import hipify
from cupola.model.errors import CupolaError, writing
from cupola.model.project import Flags, LanguageFlags, Target
from cupola.model.toolchain import Torch
from cupola.probe.includes import Reach
from cupola.process.forks import forks_delayed, temporary_folder
from cupola.process.locks import lock

_PATH_OPTION = re.compile(r"(-I|-isystem|-iquote|-idirafter|-include)(.*)")


def own_folders(root: Path, folders: Sequence[Path]) -> list[Path]:
    """Those inside the project, but for an environment that it may hold."""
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
    flagged = movable(own_folders(root, [path for _, _, path in _paths_in(flags)]))
    sources = [root / each for each in movable(target.sources)]
    said = " ".join([*flags, *(each.value or "" for each in usage.macros)])
    search = [root / each for each in (*headers, *flagged)]
    reach = Reach([*sources, *(root / each for each in flagged)], search, said)
    chosen = Reach(sources, search[: len(headers)], said).files.keys()

    home = build_folder / "hipify" / target.name
    base = Path(os.path.commonpath([root, *reach.folders, *reach.files]))
    with writing(), lock(home.parent / ".lock"):
        _Copy(home, base, root, torch).update(reach, chosen)

    def moved(path: Path) -> Path:
        whole = root / path
        place = whole.resolve() if whole.is_dir() else whole.parent.resolve() / whole.name
        is_copied = place in reach.folders or place in reach.files or place in reach.links
        return home / place.relative_to(base) if is_copied else path

    # An original stays behind its copy, for the names that the copy lacks: those that only the
    # preprocessor can work out, or that only a header from elsewhere includes.
    last = sorted(reach.computing)

    def pointed(given: Flags) -> Flags:
        words = [[each] for each in given]
        for index, option, path in _paths_in(given):
            if path in flagged:
                words[index] = [f"{option}{moved(path)}"]
                words[index] += [f"{option or given[index - 1]}{path}"] * (root / path).is_dir()
        return (*chain(*words), *(f"-idirafter{each}" for each in last))

    own = usage.flags
    usage = replace(
        usage,
        includes=tuple(
            chain(*([moved(each)] * (each in headers) + [each] for each in usage.includes))
        ),
        flags=LanguageFlags(pointed(own.c), pointed(own.cxx), own.cuda, own.link, pointed(own.hip)),
    )
    files = {moved(source): options for source, options in target.files.items()}
    copied = replace(target, sources=tuple(map(moved, target.sources)), usage=usage, files=files)
    return copied, [*reach.looked_at, *search, *sources]


def _paths_in(flags: Flags) -> Iterator[tuple[int, str, Path]]:
    """The number of each word that holds a path, what stands before the path, and the path."""
    for index, flag in enumerate(flags):
        if found := _PATH_OPTION.fullmatch(flag):
            if found[2]:
                yield index, found[1], Path(found[2])
            elif flags[index + 1 :]:
                yield index + 1, "", Path(flags[index + 1])


class _Copy:
    """The folder `home`, which stands for `base`."""

    def __init__(self, home: Path, base: Path, root: Path, torch: Torch) -> None:
        self._home = home
        self._root = root
        self._place: Callable[[Path], Path] = lambda path: home / path.relative_to(base)
        self._package = torch.root / "utils/hipify"
        self._record = home.with_name(f".{home.name}.json")

    def update(self, reach: Reach, chosen: Collection[Path]) -> None:
        links = {self._place(link): self._place(real) for link, real in reach.links.items()}
        self._remove_all_but(set(map(self._place, reach.files)), links)
        for folder in (*reach.folders, *(each.parent for each in reach.files)):
            self._place(folder).mkdir(parents=True, exist_ok=True)
        for link, real in links.items():
            if not link.is_symlink():
                link.symlink_to(real)

        programs = (Path(__file__), Path(hipify.__file__), *sorted(self._package.glob("*.py")))
        tools = _digest(*(each.read_bytes() for each in programs))

        def state(path: Path) -> str:
            copy = self._place(path)
            held = copy.read_bytes() if copy.is_file() else b""
            how = f"{tools} {path in chosen} {self._name(path)!r}"
            return _digest(how.encode(), reach.files[path], held)

        known: set[str] = set()
        with suppress(OSError, ValueError, TypeError):
            known = set(json.loads(self._record.read_bytes()))
        texts = {
            path: re.sub(rb"\r\n?", b"\n", data.removeprefix(codecs.BOM_UTF8)) + b"\n"
            for path, data in reach.files.items()
            if state(path) not in known
        }
        results = self._hipified({path: text for path, text in texts.items() if path in chosen})
        for path, text in texts.items():
            result = results.get(path, text)
            # hipify adds lines only at the top.
            *added, rest = result.split(b"\n", result.count(b"\n") - text.count(b"\n"))
            partial = self._record.with_suffix(".part")
            partial.write_bytes(b"\n".join([*added, b'#line 1 "%s"' % self._name(path), rest]))
            partial.replace(self._place(path))
        self._record.write_text(json.dumps(list(map(state, reach.files))))

    def _name(self, path: Path) -> bytes:
        """What messages and `__FILE__` show, as the inside of a C string."""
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


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(each).digest() for each in parts)).hexdigest()
