"""Adds to an sdist what the targets need under any condition, even if git ignores it."""

from __future__ import annotations

import glob
import posixpath
from collections.abc import Iterator
from pathlib import Path

from cupola.command.arguments import option_values
from cupola.command.options import FORCED_HEADERS, INCLUDE_FOLDERS
from cupola.config import keys
from cupola.config.conditions import target_tables
from cupola.config.included import included_files
from cupola.config.publishing import Reason, is_outside
from cupola.config.sources import has_header_suffix, matcher
from cupola.config.workspace import Workspace
from cupola.model.project import Kind, Language
from cupola.probe.sources import check_submodules, empty_submodules
from cupola.wheels.listing import FileListing

_LIBRARY_NAMES = ("lib*.a", "lib*.so", "lib*.so.*", "lib*.dylib", "*.lib", "*.dll")


def add_needed_files(workspace: Workspace, listing: FileListing) -> list[str]:
    """Returns the paths outside the project that the targets name."""
    root, config = workspace.root, workspace.config
    usages = [usage for _, table in target_tables(config) for usage in (table, table.public)]
    folders = list(dict.fromkeys(map(posixpath.normpath, _include_folders(usages))))
    patterns = [each for _, table in target_tables(config) for each in _source_patterns(table)]
    configure_file = (config.configure or "").rpartition(":")[0]
    files = [*filter(None, [config.version.file, configure_file]), *_libraries(usages)]
    named = list(dict.fromkeys(map(posixpath.normpath, (*folders, *patterns, *files))))
    check_submodules(root, "the sdist", map(Path, named), list(empty_submodules(root)))
    listing.need(_sources(workspace))
    listing.need(path for each in files for path in workspace.finder.expand(each))
    folders = [each for each in folders if not is_outside(each) and (root / each).is_dir()]
    listing.need(
        posixpath.normpath(posixpath.join(folder, name))
        for name in _included_by_flags(usages)
        for folder in (".", *folders)
    )
    _add_headers(workspace, listing, folders)
    included = included_files(root, filter(_is_code, listing.files), folders)
    listing.need(included)
    return [each for each in (*named, *sorted(included)) if each.split("/")[0] == ".."]


def _add_headers(workspace: Workspace, listing: FileListing, folders: list[str]) -> None:
    """Adds the code in wholly ignored include folders, which were fetched or generated."""
    publisher = listing.publisher
    for folder in folders:
        if folder == ".":
            continue
        if publisher.reason_to_withhold(folder, needed=True) is Reason.OUTSIDE:
            publisher.withhold(folder, Reason.OUTSIDE)
            continue
        paths = workspace.finder.below(folder)
        if publisher.ignores.matches(folder):
            # A macro may name any of them in an #include.
            listing.need(filter(_is_code, paths))
            continue
        for path in filter(has_header_suffix, paths):
            if publisher.is_ignored(path) and publisher.real_path(path) == path:
                publisher.withhold(path, Reason.IGNORED)


def _sources(workspace: Workspace) -> Iterator[str]:
    """Yields the sources. Of the matches of `csrc/*`, a compiled target uses only the code."""
    targets = workspace.config.targets
    for place, table in target_tables(workspace.config):
        owner = targets[str(place[3])] if place[2] == "targets" else table
        excluded = matcher((*owner.exclude, *table.exclude))
        is_command = Kind.COMMAND in (owner.kind, table.kind)
        for pattern in _source_patterns(table):
            takes_any_name = pattern.endswith("*") and not is_command
            for path in workspace.finder.expand(pattern):
                if not excluded(path) and (not takes_any_name or Language.of(Path(path))):
                    yield path


def _source_patterns(table: keys.TargetTable | keys.WhenTable) -> Iterator[str]:
    yield from (*table.sources, *table.optional_sources)
    if isinstance(table.install, keys.Install):
        yield from (each for each in table.install.headers or () if not glob.has_magic(each))


def _include_folders(usages: list[keys.UsageTable]) -> Iterator[str]:
    for usage in usages:
        yield from (each.replace("{root}", ".") for each in usage.include)
        for folders in option_values(_compile_flags(usage), INCLUDE_FOLDERS):
            # nvcc takes a list.
            yield from filter(None, (folders, *folders.split(",")))


def _included_by_flags(usages: list[keys.UsageTable]) -> Iterator[str]:
    for usage in usages:
        yield from option_values(_compile_flags(usage), FORCED_HEADERS)
        values = (str(each).strip('"<>') for each in usage.defines.values())
        yield from filter(has_header_suffix, values)


def _compile_flags(usage: keys.UsageTable) -> list[str]:
    flags = (*usage.flags.c, *usage.flags.cxx, *usage.flags.cuda, *usage.flags.hip)
    return [each.replace("{root}", ".") for each in flags]


def _libraries(usages: list[keys.UsageTable]) -> Iterator[str]:
    for usage in usages:
        yield from (each for each in usage.libraries if "/" in each or "." in each)
        folders = [*usage.library_folders, *map(posixpath.dirname, usage.libraries)]
        yield from (f"{each}/{name}" for each in folders if each for name in _LIBRARY_NAMES)


def _is_code(path: str) -> bool:
    return Language.of(Path(path)) is not None or has_header_suffix(path)
