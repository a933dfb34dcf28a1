"""Rewrites the versions and requirements that setuptools accepted before release 66."""

from __future__ import annotations

import re

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, Specifier, SpecifierSet
from packaging.version import InvalidVersion, Version

_RELEASE = re.compile(r"v?(\d+(?:\.\d+)*)")
# torch[extra] (>=1.4.*, <2); python_version >= "3"
_REQUIREMENT = re.compile(
    r"""(?x) (?P<name> [\w.-]+ \s* (?: \[ [^\]]* \] \s* )? )
    \(? (?P<specifiers> [<>=!~] [^;()]* ) (?: \) \s* )? (?P<marker> ; .* )?"""
)
_SPECIFIER = re.compile(r"""(===?|[<>]=?|[!~]=)\s*['"]?([^\s,<>='"]+)""")


def valid_version(text: str) -> str:
    """Keeps the leading numbers, and makes the rest a local part: 1.0-cuda10 is 1.0+cuda10."""
    try:
        Version(text)
    except InvalidVersion:
        release = _RELEASE.match(text.strip())
        local = re.findall(r"[A-Za-z0-9]+", text.strip()[release.end() if release else 0 :])
        number = release[1] if release else "0"
        return f"{number}+{'.'.join(local)}" if local else number
    return text


def valid_requirement(text: str) -> str:
    try:
        Requirement(text)
    except InvalidRequirement:
        if found := _REQUIREMENT.fullmatch(text.strip()):
            specifiers = valid_specifiers(found["specifiers"])
            return f"{found['name'].strip()}{specifiers}{found['marker'] or ''}"
    return text


def valid_specifiers(text: str) -> str:
    """Leaves alone what no setuptools ever accepted, so that its error still shows."""
    try:
        SpecifierSet(text)
    except InvalidSpecifier:
        if pairs := _SPECIFIER.findall(text):
            return ",".join(filter(None, (_valid_specifier(*each) for each in pairs)))
    return text


def _valid_specifier(operator: str, version: str) -> str:
    """Cuts >=1.4.* and >=1.4+cu101 down to >=1.4, and drops one with no number, such as >dev."""
    try:
        return str(Specifier(operator + version))
    except InvalidSpecifier:
        release = _RELEASE.match(version)
    if release is None:
        return ""
    if operator in ("==", "!=") or (operator == "~=" and "." not in release[1]):
        return f"{operator.replace('~', '=')}{release[1]}.*"
    return operator + release[1]
