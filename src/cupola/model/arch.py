"""GPU architectures, and the many ways in which people write them."""

from __future__ import annotations

import enum
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True, order=True)
class Arch:
    """An NVIDIA architecture, and whether machine code, PTX or both are wanted for it."""

    number: int
    suffix: str = ""
    sass: bool = True
    ptx: bool = False

    @property
    def name(self) -> str:
        return f"{self.number}{self.suffix}"

    @property
    def virtual(self) -> str:
        return f"compute_{self.name}"

    @property
    def codes(self) -> tuple[str, ...]:
        return (self.virtual,) * self.ptx + (f"sm_{self.name}",) * self.sass

    def __str__(self) -> str:
        dotted = f"{self.number // 10}.{self.number % 10}{self.suffix}"
        return dotted + "+PTX" * self.ptx if self.sass else self.virtual


class ArchSet(enum.Enum):
    """Architectures that depend on the machine."""

    NATIVE = "native"
    TORCH = "torch"
    ALL = "all"
    ALL_MAJOR = "all-major"


@dataclass(frozen=True)
class ArchList:
    archs: tuple[Arch, ...] = ()
    sets: tuple[ArchSet, ...] = ()
    amd: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()


# What torch means by each generation's name.
_GENERATIONS = {
    "kepler+tesla": "3.7",
    "kepler": "3.5+ptx",
    "maxwell+tegra": "5.3",
    "maxwell": "5.0 5.2+ptx",
    "pascal": "6.0 6.1+ptx",
    "volta+tegra": "7.2",
    "volta": "7.0+ptx",
    "turing": "7.5+ptx",
    "ampere+tegra": "8.7",
    "ampere": "8.0 8.6+ptx",
    "ada": "8.9+ptx",
    "hopper": "9.0+ptx",
    "blackwell+tegra": "11.0",
    "blackwell": "10.0 10.3 12.0 12.1+ptx",
    "rubin": "10.7+ptx",
}
_NVIDIA = re.compile(
    r"(?:sm_?|(?P<virtual>compute_))?(?P<major>[1-9]\d?)\.?(?P<minor>\d)(?P<suffix>[af]?)"
    r"(?P<ptx>\+ptx)?",
    re.ASCII,
)
_AMD = re.compile(r"gfx[0-9a-f]{3,4}(?::\w+[+-])*", re.ASCII)
_BOUND = re.compile(r"\s*([<>]=?)\s*([^,;]+)[,;]?")


def supported_as(arch: Arch, supported: Sequence[str]) -> Arch | None:
    """What to build for `arch`, of code that has these archs or ranges, such as `>=8.0,<10.0`.

    Code written for 9.0a serves a request for 9.0, since the same GPUs run both.
    """
    named = [each for text in supported if not bounds(text) for each in parse_archs(text).archs]
    suffixes = [each.suffix for each in named if each.number == arch.number]
    in_range = any(
        limits and all(test(arch.number, number) for test, number in limits)
        for limits in map(bounds, supported)
    )
    if in_range or arch.suffix in suffixes or "" in suffixes:
        return arch
    return replace(arch, suffix=suffixes[0]) if suffixes else None


def bounds(text: str) -> list[tuple[Callable[[int, int], bool], int]]:
    """The comparisons of a range of archs, or nothing if the text is not one."""
    tests = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
    found = [(tests[sign], parse_archs(name).archs) for sign, name in _BOUND.findall(text)]
    if _BOUND.sub("", text).strip() or not all(archs for _, archs in found):
        return []
    return [(test, archs[0].number) for test, archs in found]


def parse_archs(text: str) -> ArchList:
    archs: list[Arch] = []
    sets, amd, unknown = [], [], []
    for word in re.findall(r"""[^\s;,"'\[\]]+""", re.sub(r"(?i)\s*\+\s*ptx", "+ptx", text)):
        lower = word.lower()
        if lower in {each.value for each in ArchSet}:
            sets.append(ArchSet(lower))
        elif _AMD.fullmatch(lower):
            amd.append(lower)
        elif generation := _GENERATIONS.get(lower.removesuffix("+ptx")):
            archs += parse_archs(generation).archs
        elif match := _NVIDIA.fullmatch(lower):
            number, virtual = int(match["major"] + match["minor"]), bool(match["virtual"])
            archs.append(Arch(number, match["suffix"], not virtual, virtual or bool(match["ptx"])))
        else:
            unknown.append(word)
    return ArchList(tuple(archs), tuple(sets), tuple(amd), tuple(unknown))
