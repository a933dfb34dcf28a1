"""Lists the built files that go into a wheel or an install tree, and their run paths there."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

from cupola.binary.dynamic import needed_names, soname
from cupola.binary.macho import library_names
from cupola.config import keys
from cupola.config.included import included_files
from cupola.config.layout import Layout
from cupola.config.publishing import Publisher, Reason, from_root
from cupola.config.sources import has_header_suffix, is_header
from cupola.config.usage import Usages
from cupola.config.workspace import Workspace
from cupola.model.errors import CupolaError
from cupola.model.project import Destination, Kind, Usage
from cupola.model.system import System
from cupola.plan.windows import import_library


class Shipping:
    def __init__(
        self,
        workspace: Workspace,
        destination: Destination,
        layout: Layout,
        usages: Usages,
        names: Sequence[str],
    ) -> None:
        self._workspace = workspace
        self._graph = workspace.graph
        self._destination = destination
        self._system = workspace.facts.system
        self._layout = layout
        self._usages = usages
        self._names = names
        self._products = {path for name in names for path in usages.products(name)}
        self._prebuilt: dict[Path, None] = {}
        """These libraries are linked but not compiled: they are prebuilt, or made by a command."""

    def files(self) -> dict[PurePosixPath, Path]:
        """Maps each installed place to its file. It is complete once the targets are built."""
        layout = self._layout
        files: dict[PurePosixPath, Path] = {}
        shipped = [name for name in self._names if name in layout.shipped]
        chosen = (name for name in shipped if name in layout.chosen)
        with_headers = dict(each for name in chosen for each in self._with_headers(name))
        claims = [pair for name in with_headers for pair in self._headers(name, with_headers[name])]
        if with_headers and self._destination is not Destination.IN_PLACE:
            self._workspace.notes += self._publisher.notes("the headers", "install.headers")
        for library in filter(Path.is_file, self._prebuilt):
            beside = _with_dependencies(library)
            if self._destination is Destination.TREE:
                beside[library.name] = library
            claims += [(layout.library_folder / name, path) for name, path in beside.items()]
        for name in shipped:
            if name in layout.places:
                claims.append((layout.places[name], self._usages.outputs[name]))
            claims += [(layout.archive_folder / each.name, each) for each in self._archives(name)]
            for product in self._usages.products(name):
                inside = product.relative_to(self._usages.outputs[name])
                place = PurePosixPath(layout.folder(name) or self._workspace.home, inside)
                claims.append((place, product))
        fix = "rename one, or give its target another folder in `install`"
        for place, path in claims:
            add_file(files, place, path, fix)
        return files

    def rpath_to(self, name: str, folder: PurePosixPath) -> str:
        way = Path(os.path.relpath(folder, self._layout.places[name].parent)).as_posix()
        return "$ORIGIN" if way == "." else f"$ORIGIN/{way}"

    def run_folders(self, name: str, usage: Usage) -> Iterator[str]:
        """Yields the run paths, and records the project's prebuilt libraries for shipping."""
        workspace = self._workspace
        for text in usage.run_folders:
            folder = Path(text)
            if self._destination is Destination.WHEEL and any(folder.glob("libpython3*")):
                # A wheel's launcher finds the library of whichever Python it is installed for.
                continue
            if not workspace.owns(folder):
                yield text
                continue
            for path in _files_in(folder, usage, self._system.shared_library):
                if path.is_file() or path in self._products:
                    self._prebuilt[path] = None
                    yield self.rpath_to(name, self._layout.library_folder)
                    if self._destination is Destination.IN_PLACE:
                        yield text

    def _archives(self, name: str) -> Iterator[Path]:
        """Yields the prebuilt archives or the import library that a dependent links with."""
        kind = self._graph.kind(name)
        is_dll = kind is Kind.SHARED and self._system is System.WINDOWS
        if is_dll and self._layout.header_folder(name) is not None:
            yield import_library(self._usages.outputs[name])
        if kind not in (Kind.STATIC, Kind.HEADERS):
            return
        usage = self._usages.exported(name)
        for folder in filter(self._workspace.owns, map(Path, usage.run_folders)):
            yield from filter(Path.is_file, _files_in(folder, usage, self._system.static_library))

    def _with_headers(self, name: str) -> list[tuple[str, PurePosixPath]]:
        """Returns it and its exported targets, whose headers it may include, with their folders."""
        folder = self._layout.header_folder(name)
        if folder is None or self._graph.kind(name) not in (Kind.SHARED, Kind.STATIC, Kind.HEADERS):
            return []
        exported = (each for each in self._graph.exported(name) if each != "nanobind")
        own = (each for each in exported if each in self._usages.targets)
        return [(each, self._layout.header_folder(each) or folder) for each in own]

    def _public_folders(self, name: str) -> list[Path]:
        given = self._usages.targets[name]
        includes = given.public.include
        if self._graph.kind(name) is Kind.HEADERS:
            includes += given.include
        return [Path(os.path.normpath(self._workspace.root / each)) for each in includes]

    def own_headers(self, name: str) -> list[Path]:
        root, finder = self._workspace.root, self._workspace.finder
        folders = (each for each in self._public_folders(name) if each.is_relative_to(root))
        found = (path for each in folders for path in finder.below(from_root(each, root)))
        return [root / path for path in found if is_header(path)]

    def _headers(self, name: str, to: PurePosixPath) -> Iterator[tuple[PurePosixPath, Path]]:
        given, root = self._usages.targets[name], self._workspace.root
        patterns = given.install.headers if isinstance(given.install, keys.Install) else None
        found = [each for each in self._usages.products(name) if is_header(each.name)]
        found += (root / each for each in self._published_headers(name, patterns))
        folders = [*self._public_folders(name), *filter(None, [self._usages.outputs.get(name)])]
        for path in found:
            bases = [each for each in folders if path.is_relative_to(each)]
            for base in bases or [path.parent]:
                yield to / path.relative_to(base).as_posix(), path

    @cached_property
    def _publisher(self) -> Publisher:
        return Publisher(self._workspace.root)

    def _published_headers(self, name: str, patterns: Sequence[str] | None) -> list[str]:
        """Returns the headers to ship. Ignored ones must be #included, or in an ignored folder."""
        root, finder = self._workspace.root, self._workspace.finder
        matches = {each: finder.required(name, each, aliases=True) for each in patterns or ()}
        if patterns is None:
            matches[""] = [each.relative_to(root).as_posix() for each in self.own_headers(name)]
        everything = [path for paths in matches.values() for path in paths]
        if self._destination is Destination.IN_PLACE:
            return everything
        publisher, folders = self._publisher, []
        for folder in self._public_folders(name):
            if folder.is_relative_to(root):
                folders.append(folder.relative_to(root).as_posix())
            elif patterns is None and folder.is_dir():
                publisher.withhold(str(folder), Reason.OUTSIDE)
        ignored = (each for each in folders if each != "." and publisher.ignores.matches(each))
        fetched = tuple(f"{each}/" for each in ignored)
        in_fetched = (each for each in everything if each.startswith(fetched))
        needed = set(filter(has_header_suffix, in_fetched))
        if any(publisher.reason_to_withhold(each) is Reason.IGNORED for each in everything):
            code = [each for each in everything if not publisher.reason_to_withhold(each)]
            code += finder.inputs(name, self._usages.targets[name])
            needed |= included_files(root, [*code, *needed], folders)
        return [
            path
            for pattern, paths in matches.items()
            for path in paths
            if publisher.allowed_matches(pattern, [path], needed=path in needed)
        ]


def add_file(files: dict[PurePosixPath, Path], place: PurePosixPath, path: Path, fix: str) -> None:
    if files.setdefault(place, path) != path:
        evidence = [str(files[place]), str(path)]
        raise CupolaError(f"two files would be installed as {place}", evidence=evidence, fix=fix)


def _files_in(folder: Path, usage: Usage, file_of: Callable[[str], str]) -> Iterator[Path]:
    """Yields the paths that the libraries would have in this folder, as `file_of` names them."""
    suffix = Path(file_of("a")).suffix
    for library in usage.libraries:
        file = library[1:] if library.startswith(":") else file_of(library)
        path = Path(library) if os.path.dirname(library) else folder / file
        if (path.suffix, suffix) == (".lib", ".dll"):
            path = path.with_suffix(suffix)
        if path.parent == folder and suffix in path.suffixes:
            yield path


def _with_dependencies(library: Path) -> dict[str, Path]:
    """Returns the library and those beside it that it needs, by the names that the loader uses."""
    if library.suffix == ".dll":
        return {library.name: library}
    on_mac = library.suffix == ".dylib"
    found = {[*library_names(library), library.name][0] if on_mac else soname(library): library}
    queue = [library]
    for each in queue:
        for name in library_names(each) if on_mac else needed_names(each):
            if name not in found and each.with_name(Path(name).name).is_file():
                found[name] = each.with_name(Path(name).name)
                queue.append(found[name])
    return found
