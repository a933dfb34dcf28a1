"""Lets one file launch a kernel template that another file instantiates.

From CUDA 13, the host function that launches such a kernel is private to the file that defines it.
Only the link would fail, so waiting for the failure would mean compiling every file twice.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain

from cupola.compat.own_files import OwnFile
from cupola.model.project import Target
from cupola.model.report import Note, repair_note
from cupola.model.toolchain import Cuda

_OPTION = "-static-global-template-stub"
# For example, `template <class T> __global__ void fill(T* x);`.
_KERNEL_TEMPLATE = re.compile(
    r"""(?P<extern> \b extern \s+ )? \b template \b [^;{}]{0,2000}? \b __global__ \b
        (?: __launch_bounds__ \s* \( (?: [^()] | \( [^()]* \) )* \) | [^;{}(] )*?
        \b (?! __ ) (?P<name> \w+ ) \s* (?: < [^;{}()]* > \s* )? \( [^;{}]* (?P<end> [;{] )""",
    re.VERBOSE,
)


def find_foreign_kernel(compiles: Iterable[Sequence[OwnFile]]) -> str:
    """Returns where a source, with its headers, uses a kernel template that it doesn't define."""
    templates_in = cache(_kernel_templates)
    for files in compiles:
        declarations = defaultdict(list)
        for match in chain.from_iterable(map(templates_in, files)):
            declarations[match["name"]].append(match)
        for name, matches in declarations.items():
            is_defined = any(each["end"] == "{" for each in matches)
            is_foreign = not is_defined or any(each["extern"] for each in matches)
            if is_foreign and (place := _first_use(name, matches, files)):
                return place
    return ""


def _kernel_templates(file: OwnFile) -> list[re.Match[str]]:
    return list(file.matches(_KERNEL_TEMPLATE)) if "__global__" in file.text else []


def _first_use(name: str, declarations: Iterable[re.Match[str]], files: Iterable[OwnFile]) -> str:
    declared = {(each.string, each.start("name")) for each in declarations}
    for file in files:
        for mention in file.matches(re.compile(rf"\b{name}\b")):
            if (file.text, mention.start()) not in declared:
                return file.place(mention.start())
    return ""


def kernel_stub_flags(target: Target, cuda: Cuda, flags: Sequence[str], note: Note) -> list[str]:
    """Returns the flags for a file of the target that is not compiled as relocatable code."""
    is_chosen = any(_OPTION in flag for flag in flags)
    if is_chosen or not (target.foreign_kernel and cuda.version[0] >= 13):
        return []
    what = "a kernel template may be instantiated in another file, as it could up to CUDA 12"
    note(repair_note(target.foreign_kernel, what))
    return [f"{_OPTION}=false"]
