"""Which of a project's own files go into an sdist or a wheel."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from cupola.config.checkout import Checkout
from cupola.config.checks import is_loader
from cupola.model.system import as_text
from cupola.probe.git import git
from cupola.wheels.copies import copied_files
from cupola.wheels.in_place import is_build_link

_NEVER = frozenset(
    ".git .hg .svn __pycache__ .mypy_cache .pytest_cache .ruff_cache .tox .nox".split()  # noqa: SIM905
)
_Rules = tuple[tuple[str, GitIgnoreSpec], ...]


def project_files(
    checkout: Checkout, included: Iterable[str], wanted: Callable[[str], bool] = lambda _: True
) -> list[str]:
    """Those that git tracks or does not ignore, and those that `included` names, from the root.

    `wanted` says which files matter, and which folders could hold any.
    """
    root = checkout.root
    # Whatever an sdist holds was chosen already.
    heed_git = not (root / "PKG-INFO").is_file()
    ignored = set(_ignored_by_git(root) if heed_git else ())

    def is_kept(path: str) -> bool:
        return path not in ignored and wanted(path)

    found = set(_walk(checkout, "", (), is_kept, heed_git=heed_git))
    found.update(git(root, "ls-files", "-z", "--recurse-submodules").split("\0"))
    for pattern in included:
        found.update(checkout.finder.below(pattern) if (root / pattern).is_dir() else ())
        found.update(checkout.finder.expand(pattern))
    copies = copied_files(checkout)
    return sorted(
        path
        for path in found
        if wanted(path) and not path.startswith(("../", "/")) and _NEVER.isdisjoint(path.split("/"))
        if (root / path).is_file() and not is_build_link(root / path)
        if root / path not in copies and not is_loader(root / path)
    )


def _ignored_by_git(root: Path) -> list[str]:
    """git also heeds the rules of the folders above, and the repository's own."""
    listed = git(
        root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
    )
    paths = list(filter(None, listed.split("\0")))
    # A project that some repository ignores as a whole is no part of it.
    return [] if {"./", "pyproject.toml"}.intersection(paths) else paths


def _walk(
    checkout: Checkout, prefix: str, rules: _Rules, wanted: Callable[[str], bool], *, heed_git: bool
) -> Iterator[str]:
    folder = checkout.root / prefix
    if heed_git and (folder / ".gitignore").is_file():
        lines = as_text((folder / ".gitignore").read_bytes()).splitlines()
        rules = ((prefix, GitIgnoreSpec.from_lines(filter(_is_valid, lines))), *rules)
    for entry in folder.iterdir():
        path = prefix + entry.name + "/" * entry.is_dir()
        verdicts = (spec.check_file(path[len(start) :]).include for start, spec in rules)
        if entry.name in _NEVER or not wanted(path):
            continue
        if next((each for each in verdicts if each is not None), False):
            continue
        if not entry.is_dir():
            yield path
        elif not _holds_no_source(entry, path, checkout):
            yield from _walk(checkout, path, rules, wanted, heed_git=heed_git)


def _holds_no_source(folder: Path, path: str, checkout: Checkout) -> bool:
    real = folder.resolve()
    is_loop = folder.is_symlink() and any(
        up.resolve().is_relative_to(real) for up in folder.parents
    )
    is_environment = (folder / "pyvenv.cfg").is_file() or (folder / "conda-meta").is_dir()
    is_output = real == checkout.build_dir or path in ("build/", "dist/", "wheelhouse/")
    return is_loop or is_environment or is_output or folder.suffix == ".egg-info"


def _is_valid(line: str) -> bool:
    """git passes over a pattern that it can't read."""
    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError:
        return False
    return True
