"""Which GPU architectures a target is compiled for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from cupola.model.arch import Arch, ArchSet, parse_archs, supported_as
from cupola.model.errors import CupolaError
from cupola.model.report import Note
from cupola.model.settings import Settings, Variable
from cupola.model.toolchain import Cuda, Toolchain
from cupola.plan.flags import PASSES_ON

_GENCODE = ("-gencode", "--generate-code")
_CODE = ("-code", "--gpu-code")
_OPTIONS = (*_GENCODE, *_CODE, "-arch", "--gpu-architecture")
_NAMED = re.compile(r"(?:sm|compute|lto)_(\d+[af]?)")
# Below nvcc's oldest arch, these tell a retired name from a mistyped one. Any later number counts
# as retired there, so that a new toolkit may drop more.
_EARLY = frozenset({20, 21, 30, 32, 35, 37, 50, 52, 53, 60, 61, 62, 70, 72})
_RENAMED = {101: 110}


def take_arch_flags(flags: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    """The other flags, and the architecture flags in groups that stand or fall together."""
    rest: list[str] = []
    groups: list[list[str]] = []
    shorthand: list[str] = []
    words = iter(flags)
    for flag in words:
        option, joined, value = flag.partition("=")
        if option not in _OPTIONS or (rest and PASSES_ON.fullmatch(rest[-1])):
            rest.append(flag)
            if option in _OPTIONS:
                rest[-2:] = [f"{rest[-2]}={flag}"]
            continue
        whole = f"{option}={value if joined else next(words, '')}"
        if option in _GENCODE:
            groups.append([whole])
        else:
            shorthand.append(whole)
    return rest, groups + [shorthand] * bool(shorthand)


def arch_flags(
    own: Sequence[Sequence[str]], toolchain: Toolchain, settings: Settings, note: Note
) -> list[str]:
    """The first of these with anything left: CUPOLA_ARCHS, the project's, torch's variable."""
    chooser = _Chooser(toolchain, note)
    return (
        gencode_flags(chooser.listed(settings.archs))
        or chooser.own(own)
        or gencode_flags(chooser.listed(settings.default_archs) or chooser.default())
    )


def archs_of(flags: Sequence[str], toolchain: Toolchain) -> list[Arch]:
    """What the flags that `arch_flags` gave build for."""
    words = []
    has_codes = any(flag.partition("=")[0] in _CODE for flag in flags)
    for flag in flags:
        option, _, value = flag.partition("=")
        if option in _GENCODE or option in _CODE:
            words += re.findall(r"(?<!arch=)\b(?:sm|compute|lto)_\w+", value)
        elif not has_codes:
            words += [value, value.replace("sm_", "compute_")]
    words = [word.replace("lto_", "sm_") for word in dict.fromkeys(words)]
    return _Chooser(toolchain, lambda _: None).listed(Variable("the flags", " ".join(words)))


def restricted(flags: Sequence[str], supported: Sequence[str], toolchain: Toolchain) -> list[str]:
    if not supported:
        return list(flags)
    kept = (supported_as(arch, supported) for arch in archs_of(flags, toolchain))
    return gencode_flags(filter(None, kept))


def gencode_flags(archs: Iterable[Arch]) -> list[str]:
    flags = (f"-gencode=arch={arch.virtual},code={code}" for arch in archs for code in arch.codes)
    return sorted(set(flags))


class _Chooser:
    def __init__(self, toolchain: Toolchain, note: Note) -> None:
        assert toolchain.cuda is not None
        self._toolchain = toolchain
        self._cuda: Cuda = toolchain.cuda
        self._note = note
        self._plain = sorted(Arch(int(name)) for name in self._cuda.archs if name.isdigit())

    def listed(self, given: Variable | None) -> list[Arch]:
        if given is None:
            return []
        asked = parse_archs(given.value)
        if asked.unknown:
            raise self._refusal(asked.unknown[0], given.name)
        if asked.amd:
            self._note(f"{', '.join(asked.amd)} in {given.name} is for AMD GPUs, and is left out")
        archs = [arch for arch in asked.archs if self._is_offered(arch.name, given.name)]
        return archs + [arch for each in asked.sets for arch in self._members(each)]

    def own(self, groups: Sequence[Sequence[str]]) -> list[str]:
        flags: list[str] = []
        for group in groups:
            names = _NAMED.findall(" ".join(group))
            if group[0].endswith("=native"):
                flags += gencode_flags(self._members(ArchSet.NATIVE))
            elif all(self._is_offered(name, "the project's flags") for name in names):
                flags += group
        return flags

    def default(self) -> list[Arch]:
        if self._toolchain.gpus:
            return self._members(ArchSet.NATIVE)
        from_torch = self._members(ArchSet.TORCH)
        archs = from_torch or self._members(ArchSet.ALL_MAJOR)
        whose = "torch's" if from_torch else "the toolkit's major"
        self._note(
            f"no GPU is visible, so building for {whose} archs ({' '.join(map(str, archs))}); "
            f"set CUPOLA_ARCHS, as in CUPOLA_ARCHS={archs[-1].number / 10}, to build fewer"
        )
        return archs

    def _members(self, wanted: ArchSet) -> list[Arch]:
        torch = self._toolchain.torch
        if wanted is ArchSet.NATIVE:
            archs = sorted(filter(None, map(self._for_gpu, self._toolchain.gpus)))
        elif wanted is ArchSet.TORCH:
            archs = [arch for arch in torch.archs if arch in self._plain] if torch else []
        else:
            major = [arch for arch in self._plain if arch.number % 10 == 0]
            archs = self._plain if wanted is ArchSet.ALL else sorted({self._plain[0], *major})
        return [*archs[:-1], *(replace(newest, ptx=True) for newest in archs[-1:])]

    def _for_gpu(self, number: int) -> Arch | None:
        usable = [arch for arch in self._plain if arch.number <= number]
        if not usable:
            self._note(
                f"CUDA {self._cuda.release} can't build for this machine's {Arch(number)} GPU"
            )
            return None
        if usable[-1].number == number:
            return usable[-1]
        self._note(
            f"this machine's {Arch(number)} GPU is newer than CUDA {self._cuda.release} knows, "
            f"so it will run PTX for {usable[-1]}"
        )
        return replace(usable[-1], ptx=True)

    def _is_offered(self, name: str, source: str) -> bool:
        if name in self._cuda.archs:
            return True
        number = int(name.rstrip("af"))
        is_old = number < self._plain[0].number and (number in _EARLY or number > max(_EARLY))
        if not (is_old or Arch(_RENAMED.get(number, 0)) in self._plain):
            raise self._refusal(str(Arch(number, name.lstrip("0123456789"))), source)
        self._note(
            f"CUDA {self._cuda.release} has dropped arch {Arch(number)}, "
            f"so it is left out of {source}"
        )
        return False

    def _refusal(self, word: str, source: str) -> CupolaError:
        offered = sorted(parse_archs(" ".join(self._cuda.archs)).archs)
        return CupolaError(
            f"{word!r}, in {source}, is not an arch that CUDA {self._cuda.release} can build for",
            evidence=[f"it offers {' '.join(map(str, offered))}"],
            fix='set CUPOLA_ARCHS to some of those, as in CUPOLA_ARCHS="8.0 9.0+PTX", or to native',
        )
