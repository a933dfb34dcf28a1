"""Expands a target's globs into files, and gives each file its language and options."""

from __future__ import annotations

import glob
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cupola.command.flags import as_flags
from cupola.config import keys
from cupola.config.document import target_key
from cupola.config.keys import listed
from cupola.config.parsing import ConfigError
from cupola.config.publishing import from_root
from cupola.model.errors import CupolaError, nearest
from cupola.model.project import FileOptions, Language, LanguageFlags
from cupola.probe.globs import expand_glob
from cupola.probe.sources import check_submodules, empty_submodules

MAX_SOURCES = 100_000
_HEADER_SUFFIXES = frozenset(
    ".h .hh .hpp .hxx .h++ .cuh .inl .inc .ipp .tpp .tcc .txx .icc .def".split()  # noqa: SIM905
)
_WILDCARD = re.compile(r"[*?\[]")
_LANGUAGES = {
    "c": Language.C,
    "cxx": Language.CXX,
    "c++": Language.CXX,
    "cuda": Language.CUDA,
    "hip": Language.HIP,
}


def has_header_suffix(path: str) -> bool:
    return posixpath.splitext(path)[1].lower() in _HEADER_SUFFIXES


def is_header(path: str) -> bool:
    """Judges a file in an include folder, where a header may have no suffix, as in Eigen."""
    stem, suffix = posixpath.splitext(posixpath.basename(path))
    if suffix:
        return has_header_suffix(path)
    return not re.fullmatch(r"[A-Z_-]{5,}|BUILD|NEWS|TODO|\w+file|configure", stem)


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Returns a function that tests a path from the root against `.gitignore` patterns."""
    lines = [re.sub(r"^(!?)\./", r"\1/", each) for each in patterns]
    # A long list of plain paths would otherwise cost a search of it for every source.
    plain = {
        each.strip("/") for each in lines if "/" in each.rstrip("/") and not _WILDCARD.search(each)
    }
    if any(each.startswith("!") for each in lines):
        plain = set()
    rest = [each for each in lines if each.strip("/") not in plain]
    if rest:
        from pathspec import GitIgnoreSpec

        try:
            spec = GitIgnoreSpec.from_lines(rest)
        except ValueError as error:
            raise CupolaError(str(error), fix="write the pattern as in .gitignore") from None

    def matches(path: str) -> bool:
        folders = (path[: slash.start()] for slash in re.finditer("/|$", path))
        return not plain.isdisjoint(folders) or (bool(rest) and spec.match_file(path))

    return matches


@dataclass(frozen=True)
class Sources:
    compiled: tuple[Path, ...]
    objects: tuple[Path, ...]
    files: dict[Path, FileOptions]
    has_cuda: bool
    has_hip: bool


class SourceFinder:
    def __init__(self, root: Path, build_dir: Path, *, for_amd: bool) -> None:
        self._for_amd = for_amd
        self.root = root
        self.notes: list[str] = []
        self._patterns: set[tuple[str, bool]] = set()
        self._links: set[str] = set()
        same_drive = build_dir.drive == root.drive
        self._build_dir = (
            _slashed(os.path.relpath(build_dir, root) if same_drive else build_dir) + "/"
        )
        self._is_environment = cache(lambda top: (root / top / "pyvenv.cfg").is_file())

    def expand(self, pattern: str, *, aliases: bool = False) -> list[str]:
        """Returns the matching files. No wildcard enters the build folder or a virtualenv.

        With `aliases`, `**` also gives the other names that a file has through links to folders.
        """
        self._patterns.add((pattern, aliases))
        if os.path.isfile(self.root / pattern):
            return [posixpath.normpath(pattern)]
        found = expand_glob(pattern, self.root, aliases=aliases)
        absolute = (os.path.join(self.root, each) for each in found)
        self._links.update(filter(os.path.islink, absolute))
        return sorted(
            path
            for path in map(posixpath.normpath, map(_slashed, found))
            if self._is_own(path, pattern) and os.path.isfile(self.root / path)
        )

    def searched(self) -> Iterator[str]:
        """Yields the files and folders whose change could change what a pattern has matched."""
        yield from self._links
        for pattern, aliases in self._patterns:
            parts = pattern.split("/")
            folder_parts = parts if parts[-1] == "**" else parts[:-1]
            for length in range(1, len(folder_parts) + 1):
                folders = "/".join([*parts[:length], ""])
                found = expand_glob(folders, self.root, aliases=aliases)
                yield from (str(self.root / each) for each in found if self._is_own(each, pattern))
            yield from (str(self.root), str(self.root / pattern))

    def _is_own(self, path: str, pattern: str) -> bool:
        top = path.partition("/")[0]
        is_apart = path.startswith(self._build_dir) or self._is_environment(top)
        return pattern.startswith(f"{top}/") or not is_apart

    def below(self, folder: str) -> list[str]:
        return self.expand(f"{glob.escape(folder)}/**", aliases=True)

    def inputs(self, name: str, target: keys.TargetTable) -> list[str]:
        found = [path for each in target.sources for path in self.required(name, each)]
        found += [path for each in target.optional_sources for path in self.expand(each)]
        if len(found) > MAX_SOURCES:
            raise ConfigError(target_key(name), f"has more than {MAX_SOURCES} sources", "split it")
        excluded = matcher(target.exclude)
        return [path for path in dict.fromkeys(found) if not excluded(path)]

    def sources(
        self,
        name: str,
        target: keys.TargetTable,
        generated: Sequence[Path],
        fill: Callable[[str], str],
    ) -> Sources:
        """`fill` replaces the placeholders in a flag."""
        excluded = matcher(target.exclude)
        paths = self.inputs(name, target)
        relative = (from_root(each, self.root) for each in generated)
        made = [each for each in relative if not excluded(each)]
        paths += made
        rules: dict[str, list[keys.FilesTable]] = {path: [] for path in paths}
        for rule in target.files:
            for text in self._matched(name, listed(rule.match), rules):
                rules[text].append(rule)
        compiled: dict[Path, Language] = {}
        files: dict[Path, FileOptions] = {}
        objects = []
        named = set(map(posixpath.normpath, target.sources))
        for text, own in rules.items():
            path = Path(text)
            language = next((each.language for each in reversed(own) if each.language), None)
            language = language or ("cxx" if path.suffix == ".mm" and text in named else None)
            is_cuda = language == "cuda" or (not language and path.suffix.lower() == ".cu")
            if (is_cuda and self._for_amd) or (language or path.suffix[1:].lower()) == "hip":
                language = "hip"
            if language == "hip" and not self._for_amd:
                raise ConfigError(
                    target_key(name),
                    f"has HIP code, {text}, but this build is not for HIP",
                    'set CUPOLA_GPU=hip, or put it in a `when` with if = { gpu = "hip" }',
                )
            if has_header_suffix(text) and not (language and text in named):
                continue
            if actual := _LANGUAGES.get(language or "") or Language.of(path):
                compiled[path] = actual
                if own or language:
                    files[path] = _options(own, language, fill)
            elif (text in named and path.suffix in (".o", ".a", ".obj", ".lib", ".res")) or (
                text in made and path.suffix in (".o", ".obj", ".res")
            ):
                objects.append(path)
            elif text in named:
                problem = f"has {text}, which is not a C, C++ or CUDA file"
                fix = "remove it, or give it a language with `files`"
                raise ConfigError(target_key(name), problem, fix)
        has_cuda, has_hip = (each in compiled.values() for each in (Language.CUDA, Language.HIP))
        return Sources(tuple(compiled), tuple(objects), files, has_cuda, has_hip)

    def _matched(
        self, name: str, patterns: Sequence[str], paths: dict[str, list[keys.FilesTable]]
    ) -> list[str]:
        if all("/" in each and each in paths for each in patterns):
            return list(dict.fromkeys(patterns))
        found = list(filter(matcher(patterns), paths))
        # Its files may be among the sources under some other condition.
        if not found and not any(self.expand(f"**/{each.strip('/')}") for each in patterns):
            self.notes.append(f"{', '.join(patterns)}, in the `files` of {name}, matches nothing")
        return found

    def required(self, name: str, pattern: str, *, aliases: bool = False) -> list[str]:
        if found := self.expand(pattern, aliases=aliases):
            return found
        path = self.root / pattern
        check_submodules(self.root, name, [path], list(empty_submodules(self.root)))
        problem, fix = "matches nothing", "correct it, or move it to `optional-sources`"
        if path.is_dir():
            problem, fix = "is a folder", f'write "{pattern.rstrip("/")}/**/*"'
        elif not _WILDCARD.search(pattern):
            beside = [each.name for each in sorted(path.parent.glob("*"))]
            problem, fix = "does not exist", nearest(path.name, beside) if beside else "correct it"
        raise ConfigError((*target_key(name), "sources"), f"names {pattern}, which {problem}", fix)


def _slashed(path: str | Path) -> str:
    return str(path).replace(os.sep, "/")


def language_flags(flags: keys.Flags, fill: Callable[[str], str]) -> LanguageFlags:
    parts = (flags.c, flags.cxx, flags.cuda, flags.link, flags.hip)
    return LanguageFlags(*(tuple(map(fill, as_flags(part))) for part in parts))


def _options(
    rules: Sequence[keys.FilesTable], language: str | None, fill: Callable[[str], str]
) -> FileOptions:
    tables = (
        each.flags if isinstance(each.flags, keys.Flags) else keys.Flags(*[each.flags] * 4)
        for each in rules
    )
    supported = [each.supported_archs for each in rules if each.supported_archs]
    return FileOptions(
        _LANGUAGES.get(language or ""),
        LanguageFlags.joined(*(language_flags(table, fill) for table in tables)),
        supported[-1] if supported else (),
    )
