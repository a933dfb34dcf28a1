"""Computes a project's version: static, from a file or from git, with an optional local part."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from packaging.version import InvalidVersion, Version

from cupola.config.document import TABLE, Document
from cupola.config.facts import MachineFacts
from cupola.config.parsing import ConfigError
from cupola.model.errors import CupolaError
from cupola.model.text import shorten
from cupola.probe.git import git

_PLACE = (*TABLE, "version")
_ASSIGNED = r"""(?imx)
    ^ \W* (?: \w+ [ \t]+ )* \w* version _*      # define MY_VERSION "1.0", or version: str = "1.0"
    (?: [ \t]* : [ \t]* \w+ )? [ \t]* =? [ \t]* ["'] ( [^"'\n]+ ) ["']"""
_BARE_VERSION = r"\A\s*(\S+)\s*\Z"


def project_version(document: Document, facts: MachineFacts, *, for_sdist: bool = False) -> Version:
    """Returns the version. An sdist's version has no part that depends on the machine."""
    project, given = document.values.get("project", {}), document.config.version
    parts = facts.request.local_parts
    if "version" not in project.get("dynamic", ()):
        if parts or given.file or given.git:
            raise CupolaError(
                f"{'a local part' if parts else 'tool.cupola.version'} needs a dynamic version",
                evidence=["pip refuses an sdist whose wheel has another version than it declares"],
                fix='replace project.version with dynamic = ["version"], and set version.file '
                "or version.git in [tool.cupola]",
            )
        return _parsed(str(project.get("version", "")), "project.version")
    if bool(given.file) == bool(given.git):
        problem = "must have either `file` or `git`, since the version is dynamic"
        raise ConfigError(_PLACE, problem, 'write version.file = "PATH", or version.git = true')
    recorded = _in_sdist(document)
    version = _from_file(document) if given.file else recorded or _from_git(document)
    return with_local(version, _local(document, facts, recorded, for_sdist))


def with_local(version: Version, parts: Iterable[str]) -> Version:
    """Appends the parts to the local version, so that none of them appears twice."""
    local = f".{version.local or ''}."
    for part in parts:
        local = f"{local.replace(f'.{part}.', '.')}{part}."
    # The commit comes last, whether or not an sdist had it before the other parts were added.
    ordered = sorted(filter(None, local.split(".")), key=lambda each: each.startswith("git"))
    return Version("+".join(filter(None, [version.public, ".".join(ordered)])))


def cuda_part(version: tuple[int, int] | None) -> str:
    return "cu{}{}".format(*version) if version else "cpu"


def torch_part(release: Sequence[int]) -> str:
    return "torch{}.{}".format(*release)


def _local(
    document: Document, facts: MachineFacts, recorded: Version | None, for_sdist: bool
) -> Iterator[str]:
    parts = facts.request.local_parts
    if "gpu" in parts and not for_sdist:
        cuda = facts.cuda.version if facts.cuda else None
        yield f"rocm{facts.rocm.release}" if facts.rocm else cuda_part(cuda)
    if "torch" in parts and not for_sdist and facts.torch:
        yield torch_part(facts.torch.release)
    if "git" in parts and recorded:
        yield from re.findall(r"\bgit[0-9a-f]{7}\b", recorded.local or "")
    elif "git" in parts:
        yield "git" + _ask_git(document, "rev-parse", "HEAD")[:7]


def _in_sdist(document: Document) -> Version | None:
    path = document.root / "PKG-INFO"
    found = re.search(rb"(?m)^Version: *(\S+)", path.read_bytes()) if path.is_file() else None
    return _parsed(os.fsdecode(found[1]), "PKG-INFO") if found else None


def _from_file(document: Document) -> Version:
    given = document.config.version
    path = document.root / given.file

    def error(problem: str, fix: str) -> ConfigError:
        return ConfigError((*_PLACE, "file"), f"names {given.file}, {problem}", fix)

    if not path.is_file():
        raise error("which does not exist", "correct it")
    text = path.read_text("utf-8-sig", "replace")
    if "\0" in text:
        raise error("which is not UTF-8 text; PowerShell's > writes UTF-16", "save it as UTF-8")
    patterns = [r"""(?m)^__version__\b.*?["']([^"'\n]+)""", _BARE_VERSION, _ASSIGNED]
    for pattern in [given.pattern] if given.pattern else patterns:
        if pattern == _ASSIGNED and len(several := set(re.findall(pattern, text))) > 1:
            problem = f"which has several: {', '.join(sorted(several)[:5])}"
            raise error(problem, "give a `pattern` that matches the right one")
        if found := re.search(pattern, text, re.MULTILINE):
            return _parsed(".".join(filter(None, found.groups())), given.file)
    fix = 'write __version__ = "1.0" in it, or give a `pattern` that matches'
    raise error("in which no version was found", fix)


def _from_git(document: Document) -> Version:
    """Returns the tag's version at a tag, and after it a development release of the next one."""
    name = str(document.values["project"]["name"])
    starts = ("", "v", "V", f"{name}-", f"{name}-v", f"{name}/v", "release-", "release/")
    tags = [f"--match={start}[0-9]*" for start in starts]
    described = git(document.root, "describe", "--tags", "--long", *tags, "--exclude=[0-9]*-*-*")
    if not described:
        if git(document.root, "rev-parse", "--is-shallow-repository").strip() == "true":
            raise CupolaError(
                "the version needs a git tag, but this clone is too shallow to have one",
                fix="git fetch --unshallow --tags",
            )
        return Version(f"0.0.1.dev{_ask_git(document, 'rev-list', '--count', 'HEAD')}")
    tag, distance, _ = described.strip().rsplit("-", 2)
    version = _parsed(re.sub(r"^\D*", "", tag.removeprefix(name)), f"the git tag {tag}")
    if distance == "0":
        return version
    if version.dev is not None:
        return Version(f"{version.public.rpartition('.dev')[0]}.dev{version.dev + int(distance)}")
    following = re.sub(r"\d+$", lambda last: str(int(last[0]) + 1), version.public)
    return Version(f"{following}.dev{distance}")


def _ask_git(document: Document, *arguments: str) -> str:
    if answer := git(document.root, *arguments):
        return answer.strip()
    raise CupolaError(
        f"the version needs git, but {document.root} is not in a repository with a commit",
        fix="build from a clone or from an sdist, with git installed",
    )


def _parsed(text: str, where: str) -> Version:
    try:
        return Version(text)
    except InvalidVersion:
        message = f"{where} gives {shorten(text, 80)!r}, which is not a version"
        raise CupolaError(message, fix="write one such as 1.2.0") from None
