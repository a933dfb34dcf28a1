"""Installs a wheel and what it depends on, leaving alone the torch that it was built against."""

import zipfile
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from email.parser import BytesHeaderParser
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cupola.installer.pip import run_pip


def install_wheel(
    wheel: Path, extras: Collection[str], environ: Mapping[str, str], say: Callable[[str], None]
) -> None:
    wanted = _dependencies(wheel, extras)
    pin = []
    with suppress(metadata.PackageNotFoundError):
        version = metadata.version("torch")
        pin = [f"torch=={version}"]
        on_torch = [each for each in wanted if canonicalize_name(each.name) == "torch"]
        wanted = [each for each in wanted if each not in on_torch]
        for each in on_torch:
            if not each.specifier.contains(version, prereleases=True):
                say(f"note: the project asks for {each}, but was built for {version}, which stays")
    if wanted:
        run_pip(["install", "--no-cache-dir", *map(str, wanted), *pin], environ)
    run_pip(["install", "--no-deps", "--force-reinstall", str(wheel)], environ)


def _dependencies(wheel: Path, extras: Collection[str]) -> list[Requirement]:
    with zipfile.ZipFile(wheel) as archive:
        name = min(
            (each for each in archive.namelist() if each.endswith(".dist-info/METADATA")), key=len
        )
        declared = BytesHeaderParser().parsebytes(archive.read(name)).get_all("Requires-Dist", [])
    found = []
    for requirement in map(Requirement, declared):
        marker, requirement.marker = requirement.marker, None
        if marker is None or any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            found.append(requirement)
    return found
