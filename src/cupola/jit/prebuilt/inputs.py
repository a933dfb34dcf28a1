"""Sorts the files that a build read into the folders that a manifest records."""

from __future__ import annotations

import os
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cupola.command.arguments import option_values
from cupola.command.options import SEARCHED_FOLDERS
from cupola.command.path_arguments import paths_in, words_of
from cupola.freshness.files import Files
from cupola.jit.prebuilt.embedded import embedded_files
from cupola.jit.prebuilt.folders import Folder, Lookup, package_folders
from cupola.jit.prebuilt.key import bases_of
from cupola.jit.request import LoadRequest
from cupola.model.project import Language
from cupola.model.steps import Action, Plan, Step
from cupola.model.toolchain import Cuda, Torch
from cupola.probe.includes import HEADER_NAME
from cupola.probe.packages import python_includes
from cupola.probe.programs import first_bytes

# These differ between any two machines, and a module depends on them as a wheel does: by their ABI.
_OF_THE_SYSTEM = re.compile(
    r"""
      /(?: bin | dev | etc | lib\w* | proc | sbin | sys )(?:/.*)?
    | /usr/(?: s?bin | lib\w* | [^/]+-linux-[^/]+ )(?:/.*)?
    | /usr/include(?: /[^/]+\.h )?
    | /usr/include/(?: arpa | asm[\w-]* | bits | gnu | linux | net\w* | rpc | scsi | sys
                     | [^/]+-linux-[^/]+ )(?:/.*)?
    | .*/(?: lib\w*/(?:gcc|clang) | include/c\+\+ | sysroot | [^/]+\.sdk
           | Microsoft\ Visual\ Studio | Windows\ Kits )(?:/.*)?
    """,
    re.VERBOSE,
)
# None of a shared library's code enters the module.
_SHARED_LIBRARY = re.compile(r".*\.(?:so(?:\.\d+)*|dylib|tbd)")
_TESTED_HEADER = re.compile(r'(?i)has_include\w*\s*\(\s*[<"]([^>"\n]+)')
_TORCHS_FOLDERS = ("ATen", "c10", "caffe2", "THC", "torch")
_BINDERS = ("cupola", "nanobind", "pybind11")


class Inputs:
    def __init__(
        self, request: LoadRequest, work: Path, plan: Plan, torch: Torch | None, cuda: Cuda | None
    ) -> None:
        self._bases = bases_of(request)
        self._work = work
        self._plan = plan
        self._programs = {each for step in plan.steps for each in step.programs}
        self._versioned = [*python_includes(), *_toolkit_folders(cuda)]
        """Python and torch are known by their versions, and the toolkit is the builder's own."""
        if torch:
            self._versioned.append(torch.root)
            self._versioned += (each / name for each in torch.includes for name in _TORCHS_FOLDERS)

    def recorded(self, files: Files) -> tuple[list[Folder], list[str]]:
        """Returns the folders, and the names that the build looked up in them."""
        steps = self._plan.steps
        read = [Path(each) for each in sorted(files.seen) if os.path.isfile(each)]
        search = list(dict.fromkeys(each for step in steps for each in self._search(step)))
        compared = set(filter(self._is_compared, read))
        texts = [each for each in read if each in compared or each.is_relative_to(self._work)]
        texts = list(filter(_is_source_text, texts))
        spelt = (each for each in read if not each.is_relative_to(self._work))
        names = {name for path in filter(_is_source_text, spelt) for name in _names(path, search)}
        words = [word for step in steps for word in words_of(step)]
        names.update(_tested_names(texts, words))

        known = defaultdict(set)
        for path in compared:
            known[path.parent].add(path.name)
            if path.suffix == ".a":
                names.add(path.name)
        compiles = [each for each in steps if each.action is Action.COMPILE]
        if any(files.of(str(each)).volatile for each in texts) or ".incbin" in " ".join(words):
            for path, name in embedded_files(compiles, self._plan.root):
                if not (path.is_relative_to(self._work) or _is_pseudo_file(path)):
                    known[path.parent].add(path.name)
                    names.add(name)

        searched = {*self._bases, *search, *(each.parent for each in texts)}
        searched = set(filter(self._is_compared, searched))
        names = {each for each in names if not os.path.isabs(each)}
        lookup, folders = Lookup(names), []
        for place in sorted({*searched, *known}):
            is_searched = place in searched
            found = lookup.files_in(place, known[place], is_searched=is_searched)
            folders.append(replace(self._located(place), files=found, is_searched=is_searched))
        return folders, sorted(names)

    def _search(self, step: Step) -> Iterator[Path]:
        """Any folder that a flag names may be searched, whether or not it exists yet."""
        # A step lists the root for the sake of `-include`, but no `#include` looks there unasked.
        yield from (each for each in step.search if each != self._plan.root)
        words = list(words_of(step))[1:]
        named = paths_in(words, self._plan.root)
        values = option_values(words, SEARCHED_FOLDERS)
        planned = {os.path.join(self._plan.root, each) for each in values}
        yield from (Path(each) for each in sorted(named) if each in planned or os.path.isdir(each))

    def _is_compared(self, path: Path) -> bool:
        real = Path(os.path.normpath(path))
        if any(map(real.is_relative_to, (self._work, *self._versioned))):
            return False
        if _SHARED_LIBRARY.fullmatch(path.name) or self._is_compiled_tool(path):
            return False
        if _OF_THE_SYSTEM.fullmatch(real.as_posix()):
            is_own = any(path.is_relative_to(each) and each.name for each in self._bases)
            return is_own or _is_installed(path)
        return True

    def _is_compiled_tool(self, path: Path) -> bool:
        """A script that wraps a compiler is compared, since it may add flags."""
        is_program = path.is_file() and os.access(path, os.X_OK) and not _is_source_text(path)
        is_in_bin = not {"bin", "libexec"}.isdisjoint(path.parts)
        is_tool = path in self._programs or (is_program and is_in_bin)
        return is_tool and first_bytes(path, 2) != b"#!"

    def _located(self, place: Path) -> Folder:
        bases = sorted(enumerate(self._bases), key=lambda each: -len(each[1].parts))
        for number, base in bases:
            if place.is_relative_to(base) and not _is_installed(place.relative_to(base)):
                return Folder(base=number, inside=place.relative_to(base).as_posix())
        place = Path(os.path.realpath(place)) if ".." in place.parts else place
        package, inside = _in_package(place)
        folder = Folder(package=package, inside=inside, is_binder=package in _BINDERS)
        if package and (folder.is_binder or _is_installed(place)):
            return folder
        here = Path.cwd()
        is_near = self._plan.root == here and place.is_relative_to(here)
        from_current = place.relative_to(here).as_posix() if is_near else ""
        return replace(folder, absolute=str(place), from_current=from_current)


def _toolkit_folders(cuda: Cuda | None) -> list[Path]:
    """Returns the toolkit's own folders. Debian and conda share its prefix with other packages."""
    if cuda is None:
        return []
    is_shared = str(cuda.root) in ("/usr", "/usr/local") or (cuda.root / "conda-meta").is_dir()
    folders = {cuda.root, *cuda.includes, *cuda.system_includes, *cuda.library_folders}
    shared = {cuda.root, cuda.root / "include", cuda.root / "lib"} if is_shared else set()
    return [Path(os.path.normpath(each)) for each in folders - shared]


def _in_package(place: Path) -> tuple[str, str]:
    """Returns the top-level package that holds the folder, and the path from there."""
    entries = (Path(each).absolute() for each in sys.path)
    tops = {place.relative_to(each).parts[0] for each in entries if each in place.parents}
    for name in sorted(filter(str.isidentifier, tops.union(_BINDERS))):
        for folder in package_folders(name):
            if place.is_relative_to(folder):
                return name, place.relative_to(folder).as_posix()
    return "", ""


def _is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _is_pseudo_file(path: Path) -> bool:
    return path.parts[1] in ("proc", "sys")


def _is_source_text(path: Path) -> bool:
    """Counts files without a suffix too, since the standard library's headers have none."""
    if not path.suffix:
        return not os.access(path, os.X_OK)
    return bool(Language.of(path) or HEADER_NAME.fullmatch(f"a{path.suffix}"))


def _names(path: Path, search: Sequence[Path]) -> Iterator[str]:
    """Yields what an `#include` may have called the file."""
    text = path.as_posix()
    starts = (f"{each.as_posix()}/" for each in search)
    below = [text.removeprefix(each) for each in starts if text.startswith(each)]
    yield from below or ("/".join(path.parts[index:]) for index in range(2, len(path.parts)))


def _tested_names(texts: Iterable[Path], words: Collection[str]) -> set[str]:
    """Returns the headers that `__has_include` may test for, whose names a macro can hold."""
    text = "\n".join([*(os.fsdecode(each.read_bytes()) for each in texts), *words])
    if "has_include" not in text.lower():
        return set()
    return {*_TESTED_HEADER.findall(text), *HEADER_NAME.findall(text)}
