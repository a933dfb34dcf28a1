"""Writes an sdist from which every configuration of the project can be built."""

from __future__ import annotations

import gzip
import io
import os
import posixpath
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path

from cupola.config.checkout import Checkout
from cupola.config.conditions import shapes
from cupola.config.sources import is_header, matcher
from cupola.config.version import project_version
from cupola.probe.sources import check_submodules, empty_submodules
from cupola.wheels.files import archive_time, content_of, mode_of, replacing
from cupola.wheels.listing import project_files
from cupola.wheels.metadata import Metadata


def write_sdist(checkout: Checkout, folder: Path, say: Callable[[str], None]) -> str:
    root, config = checkout.root, checkout.config
    metadata = Metadata(
        checkout, project_version(checkout.document, checkout.facts, for_sdist=True)
    )
    named = list(dict.fromkeys(map(posixpath.normpath, _named_paths(checkout))))
    check_submodules(root, "the sdist", map(Path, named), list(empty_submodules(root)))
    for path in named:
        if path.split("/")[0] == "..":
            say(f"note: {path} is outside the project, so the sdist lacks it")
    headers = [
        path
        for each in named
        if each != "." and not each.startswith(("/", "..")) and (root / each).is_dir()
        for path in checkout.finder.below(each)
        if is_header(path)
    ]
    sources = [each for each in named if not (root / each).is_dir()]
    included = (*sources, *headers, *config.sdist.include, *config.wheel.include)
    excluded = matcher(config.sdist.exclude)
    paths = [path for path in project_files(checkout, included) if not excluded(path)]
    paths += [
        "pyproject.toml",
        *(Path(os.path.relpath(each, root)).as_posix() for each in metadata.own_files),
    ]
    members: dict[str, Path | bytes] = {path: root / path for path in paths if path[:3] != "../"}
    members["PKG-INFO"] = metadata.text
    sdist = folder / f"{metadata.stem}.tar.gz"
    when = archive_time(checkout.request.environ)
    with (
        replacing(sdist) as partial,
        partial.open("wb") as file,
        gzip.GzipFile("", "wb", fileobj=file, mtime=when) as compressed,
        tarfile.open(fileobj=compressed, mode="w") as archive,
    ):
        for name, source in sorted(members.items()):
            entry, data = tarfile.TarInfo(f"{metadata.stem}/{name}"), content_of(source)
            entry.size, entry.mode, entry.mtime = len(data), mode_of(source), when
            archive.addfile(entry, io.BytesIO(data))
    return sdist.name


def _named_paths(checkout: Checkout) -> Iterator[str]:
    """What the targets name, under any condition, is needed even if git ignores it."""
    config = checkout.config
    yield from filter(None, [config.version.file, (config.configure or "").rpartition(":")[0]])
    for _, shape in shapes(config):
        yield from (*shape.sources, *shape.optional_sources)
        for usage in (shape, shape.public):
            yield from (*usage.include, *(each for each in usage.libraries if "/" in each))
            folders = [*usage.library_folders, *map(posixpath.dirname, usage.libraries)]
            names = ("lib*.a", "lib*.so*", "lib*.dylib", "*.lib", "*.dll")
            yield from (f"{each}/{name}" for each in folders if each for name in names)
