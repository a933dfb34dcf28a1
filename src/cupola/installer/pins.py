"""Decides which requirements give way to the installed torch.

Old projects pin the torch of their day, and the packages that came with it. Following those pins
would replace a torch that suits the user's driver, and break every module built against it.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import metadata

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from cupola.installer.pip import Listed, PipError

# Each release of these works with one release of torch.
_COMPANIONS = ("torchvision", "torchaudio")
# `pip freeze` lists these beside torch. Those of two CUDAs overwrite each other's files.
_CUDA_LIBRARY = re.compile(r"nvidia-[a-z-]+-cu\d+")


class Pins:
    def __init__(self) -> None:
        self.torch = installed_version("torch")
        """The version that stays. It is empty while pip is to choose one."""
        self._is_listed = False
        self._is_typed = False
        self._doubtful: set[str] = set()
        """Projects whose pins are followed until pip finds that impossible."""
        self._impossible: set[str] = set()

    def constraints(self) -> list[str]:
        # `==2.9.1` would admit 2.9.1+cu130 too.
        return [f"torch==={self.torch}"] if self.torch else []

    def user_lists(self, torch: Listed) -> None:
        """A torch that is named on the command line may replace the installed one."""
        self._is_listed = True
        if not torch.origin:
            self._is_typed = True
            if not _is_met(torch.requirement, self.torch):
                self.torch = ""

    def loosened(
        self, requirements: Sequence[Requirement], *, listed: bool
    ) -> dict[Requirement, str]:
        """Returns a looser requirement for each that gives way, or "" for one to drop.

        They are those that the user has `listed`, or else the dependencies of one project.
        """
        on_torch = [each for each in requirements if canonicalize_name(each.name) == "torch"]
        for_other_torch = any(self._excludes_torch(each, listed) for each in on_torch)
        needs = [*_needs_of("torch" if self.torch else ""), *_needs_of("cupola")]

        def replacement(requirement: Requirement) -> str | None:
            name = canonicalize_name(requirement.name)
            if name == "torch":
                gives_way = self._excludes_torch(requirement, listed)
            elif _is_met(requirement, installed_version(name)):
                gives_way = False
            elif name in _COMPANIONS:
                came_with_it = for_other_torch and is_exact(requirement)
                gives_way = came_with_it or self._is_impossible(name)
            elif for_other_torch and _CUDA_LIBRARY.fullmatch(name) and is_exact(requirement):
                return ""
            else:
                others = (each for each in needs if canonicalize_name(each.name) == name)
                gives_way = any(
                    _are_disjoint(each.specifier, requirement.specifier) for each in others
                )
            return _unpinned(requirement) if gives_way and _is_pinned(requirement) else None

        return {each: text for each in requirements if (text := replacement(each)) is not None}

    def give_up_after(self, error: PipError) -> bool:
        """Loosens the pins that pip has failed on, and returns whether there were any."""
        complaint = "\n".join(error.evidence).lower()
        blamed = {name for name in self._doubtful if name != "torch" and name in complaint}
        if re.search(r"no matching distribution found for torch(?![\w.-])", complaint):
            blamed |= self._doubtful & {"torch"}
        self._impossible |= blamed
        self._doubtful -= blamed
        return bool(blamed)

    def _excludes_torch(self, requirement: Requirement, listed: bool) -> bool:
        if not _is_pinned(requirement):
            return False
        if self.torch:
            return not _is_met(requirement, self.torch)
        if self._is_listed and not listed:
            return True
        return not self._is_typed and self._is_impossible("torch")

    def _is_impossible(self, name: str) -> bool:
        if name not in self._impossible:
            self._doubtful.add(name)
        return name in self._impossible


def installed_version(name: str) -> str:
    """Returns the version in its normal form, or nothing if the project is not installed."""
    with suppress(metadata.PackageNotFoundError, InvalidVersion):
        return str(Version(metadata.version(name) or ""))
    return ""


def is_exact(requirement: Requirement) -> bool:
    """Returns whether the requirement names one release, or one series of them."""
    operators = {each.operator for each in requirement.specifier}
    return bool(requirement.url or operators & {"==", "===", "~="})


def _needs_of(name: str) -> Iterator[Requirement]:
    """Yields what an installed project can't do without."""
    if name and installed_version(name):
        for each in map(Requirement, metadata.requires(name) or ()):
            if not each.marker or each.marker.evaluate({"extra": ""}):
                yield each


def _is_pinned(requirement: Requirement) -> bool:
    return bool(requirement.specifier or requirement.url)


def _is_met(requirement: Requirement, version: str) -> bool:
    if not version or requirement.url:
        return False
    return requirement.specifier.contains(version, prereleases=True)


def _unpinned(requirement: Requirement) -> str:
    loose = Requirement(str(requirement))
    loose.specifier, loose.url = SpecifierSet(), None
    return str(loose)


def _are_disjoint(first: SpecifierSet, second: SpecifierSet) -> bool:
    """Two ranges that overlap do so at the lower end of one of them, or just above it."""
    both = first & second
    versions = ["0"]
    for each in both:
        with suppress(InvalidVersion):
            end = Version(each.version.removesuffix(".*"))
            versions += [str(end), f"{end.base_version}.0.0.0.1"]
    return not any(both.contains(each, prereleases=True) for each in versions)
