"""Checks a module's GPU code against the archs that are asked for, and the GPUs here."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import cache

from cupola.model.arch import Arch, ArchSet, parse_archs, serves
from cupola.model.settings import Settings
from cupola.model.steps import Plan

_CODE = re.compile(r"\b(?:sm|compute|lto)_\d+[af]?|gfx[\w:+-]+")
_ARCH_OPTION = re.compile(
    r"""
    (?:^|\s)--?(?P<option>gencode|generate-code|code|gpu-code|arch|gpu-architecture|offload-arch)
    [=\s](?P<value>\S+)
    """,
    re.VERBOSE,
)


def built_archs(plan: Plan) -> list[str]:
    codes: set[str] = set()
    for step in plan.steps:
        options = _ARCH_OPTION.findall(" ".join(step.argv))
        has_codes = any(option in ("code", "gpu-code") for option, _ in options)
        for option, value in options:
            if option not in ("arch", "gpu-architecture"):
                codes.update(_CODE.findall(re.sub(r"arch=\w+", "", value)))
            elif not has_codes:
                # `-arch=sm_80` stands for its machine code and its PTX.
                codes.update(_CODE.findall(f"{value} {value.replace('sm_', 'compute_')}"))
    return sorted({each.replace("lto_", "sm_") for each in codes})


def asked_archs(settings: Settings, *, for_amd: bool) -> str:
    """Returns the arch list that a variable names, in a normalized spelling."""
    given = settings.archs or (settings.default_amd_archs if for_amd else settings.default_archs)
    asked = parse_archs(given.value if given else "")
    words = {*map(str, asked.archs), *(each.value for each in asked.sets)}
    return " ".join(sorted({*words, *asked.amd, *asked.unknown}))


def has_archs(built: Sequence[str], asked: str) -> bool:
    """Returns whether `built` covers `asked`. `all` and `torch` need a toolkit, so never match."""
    wanted, own = parse_archs(asked), parse_archs(" ".join(built))
    if wanted.unknown or set(wanted.sets) - {ArchSet.NATIVE}:
        return False
    if wanted.sets and not all(_runs_here(built)):
        return False
    if own.amd:
        return set(wanted.amd) <= set(own.amd)
    return all(_has(own.archs, each) for each in wanted.archs)


def runs_on_a_gpu_here(built: Sequence[str]) -> bool:
    """Returns true also with no GPU, since such a machine may still import the module."""
    answers = _runs_here(built)
    return any(answers) or not answers


def _has(built: Sequence[Arch], asked: Arch) -> bool:
    serving = [each for each in built if serves(each, asked)]
    has_sass, has_ptx = any(each.sass for each in serving), any(each.ptx for each in serving)
    return (has_sass or not asked.sass) and (has_ptx or not asked.ptx)


def _runs_here(built: Sequence[str]) -> list[bool]:
    """Returns an answer for each kind of GPU in this machine."""
    own = parse_archs(" ".join(built))
    if not own.amd:
        return [any(_runs_on(each, gpu) for each in own.archs) for gpu in _nvidia_gpus()]
    from cupola.probe.rocm import visible_gpus

    names = {each.partition(":")[0] for each in own.amd}
    # Generic code, such as gfx11-generic, is for a family.
    families = tuple(each.split("-")[0] for each in names if each.endswith("-generic"))
    gpus = (each.partition(":")[0] for each in visible_gpus(os.environ))
    return [each in names or each.startswith(families) for each in gpus]


def _runs_on(code: Arch, gpu: int) -> bool:
    if code.suffix == "a":
        return serves(code, Arch(gpu))
    is_of_its_family = code.number // 10 == gpu // 10
    return code.number <= gpu and (is_of_its_family or (code.ptx and not code.suffix))


@cache
def _nvidia_gpus() -> tuple[int, ...]:
    from cupola.probe.machine import find_gpus

    return find_gpus(None, os.environ)
