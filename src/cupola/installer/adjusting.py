"""Changes the requirements that pip can't or shouldn't follow, and words the notes that say so."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from cupola.installer.metadata import Metadata
from cupola.installer.pins import Pins, installed_version, is_exact
from cupola.installer.pip import Listed
from cupola.model.report import repair_note

# Under each of these names, the index now has a package that refuses to install, or none.
_MEANT = {
    "sklearn": "scikit-learn",
    "pytorch": "torch",
    # Debian's and Ubuntu's `pip freeze` used to list this part of setuptools.
    "pkg-resources": "setuptools",
}


class Adjuster:
    def __init__(self, pins: Pins, *, repairs: bool) -> None:
        self._pins = pins
        self._repairs = repairs

    def listed(self, listed: Sequence[Listed]) -> tuple[list[str | None], list[str]]:
        """Returns the replacements, as `Changes` takes them, and the notes."""
        # A constraint that is a range is somebody's policy, and no record of an old environment.
        adjustable = (
            each
            for each in listed
            if not each.is_constraint or each.name == "torch" or is_exact(each.requirement)
        )
        places = {each.requirement: each.place for each in adjustable}
        replaced, notes = self._adjust(places, "the requirements", listed=True)
        for requirement in _on_torch(replaced):
            outcome = "which pip can't find for this Python, so it chooses another"
            if self._pins.torch:
                outcome = (
                    f"but torch {self._pins.torch} is installed and stays;"
                    " to replace it, name that torch on the command line"
                )
            notes.insert(0, f"{places[requirement]} asks for {requirement}, {outcome}")
        return [replaced.get(each.requirement) for each in listed], notes

    def project(self, about: Metadata, extras: Sequence[str]) -> tuple[Metadata, list[str]]:
        """Returns the metadata to go by, and the notes for when the project has been built."""
        place = f"the metadata of {about.name}"
        places = {each: place for each in about.requirements.values() if _applies(each, extras)}
        replaced, notes = self._adjust(places, about.name, listed=False)
        for each in _on_torch(replaced):
            torch = self._pins.torch
            notes.append(f"{about.name} asks for {each}, but was built for {torch}, which stays")
        if self._repairs and _is_outgrown(about.pythons):
            what = f"this Python is accepted, although the project asks for {about.pythons}"
            notes.append(repair_note(place, what))
            about = about.with_field("Requires-Python", about.pythons, "")
        return about.with_requirements(replaced), notes

    def _adjust(
        self, places: dict[Requirement, str], asker: str, *, listed: bool
    ) -> tuple[dict[Requirement, str], list[str]]:
        meant = {each: _meant_by(each) if self._repairs else each for each in places}
        loosened = self._pins.loosened(list(meant.values()), listed=listed)
        replaced, notes = {}, []
        for old, new in meant.items():
            if new != old or new in loosened:
                replaced[old] = loosened.get(new, str(new))
            if new != old:
                notes.append(repair_note(places[old], f"{old.name} is taken to mean {new.name}"))
        if others := [str(each) for each in loosened if each.name.lower() != "torch"]:
            notes.append(
                f"set aside these pins of {asker}, which don't suit this torch or Cupola:"
                f" {', '.join(others)}"
            )
        return replaced, notes


def _on_torch(requirements: Iterable[Requirement]) -> list[Requirement]:
    return [each for each in requirements if each.name.lower() == "torch"]


def _applies(requirement: Requirement, extras: Sequence[str]) -> bool:
    marker = requirement.marker
    return not marker or any(marker.evaluate({"extra": extra}) for extra in ("", *extras))


def _meant_by(requirement: Requirement) -> Requirement:
    name = _MEANT.get(canonicalize_name(requirement.name))
    if name is None or requirement.url or installed_version(requirement.name):
        return requirement
    # This release only depends on scikit-learn, and still installs.
    if str(requirement) == "sklearn==0.0":
        return requirement
    meant = Requirement(name)
    meant.marker = requirement.marker
    if name == "torch":
        meant.specifier = requirement.specifier
    return meant


def _is_outgrown(pythons: str) -> bool:
    """Returns whether this Python is newer than any that a `Requires-Python` admits."""
    current = Version(".".join(map(str, sys.version_info[:3])))
    with suppress(InvalidSpecifier, InvalidVersion):
        unmet = [each for each in SpecifierSet(pythons) if not each.contains(current)]
        ends = [Version(each.version.removesuffix(".*")) for each in unmet]
        return bool(unmet) and max(ends) <= current and all(each.operator != "!=" for each in unmet)
    return False
