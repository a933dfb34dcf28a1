"""The flags that a target's profile stands for, in the dialects of gcc, clang and nvcc."""

from __future__ import annotations

import re
from dataclasses import replace

from cupola.model.project import Destination, Kind, LanguageFlags, Sanitizer, Target


def with_profile(target: Target, destination: Destination) -> Target:
    profile, own = target.profile, target.usage.flags
    if profile is None:
        return target
    # nvcc has its own spelling of these, and objects to a second level of optimization.
    mode = ["-O0", "-g"] if profile.debug else ["-O3", "-DNDEBUG"]
    cuda = mode[any(re.fullmatch(r"-O\d", flag) for flag in own.cuda) :]
    cuda += ["-lineinfo"] * (profile.debug and "-G" not in own.cuda)
    cuda += ["-rdc=true"] * profile.relocatable

    both = ["-pthread", *["-fopenmp"] * profile.openmp]
    both += [f"-fsanitize={each.value}" for each in profile.sanitizers]
    host = [*both, *["-fvisibility=hidden"] * profile.hidden]
    if profile.sanitizers:
        host += ["-g", "-fno-omit-frame-pointer"]
    if Sanitizer.UNDEFINED in profile.sanitizers:
        # Otherwise the program reports the fault, goes on, and passes its test.
        host += ["-fno-sanitize-recover=undefined"]
    cuda += [word for flag in host for word in ("-Xcompiler", flag)]

    # A library may be needed for its initializers alone, as those that register operators are.
    link = [*both, *target.inherited.link, "-Wl,--no-as-needed"]
    wants_symbols = profile.debug or profile.sanitizers or _names_debug_flag(own)
    if destination is not Destination.IN_PLACE and not wants_symbols:
        link.append("-s")
    if target.kind.is_program and target.host_symbols == "python":
        link.append("-rdynamic")
    if profile.openmp and not target.kind.is_program:
        # OpenMP's threads outlive each call, and crash if a host's dlclose unmaps their library.
        link.append("-Wl,-z,nodelete")
    if target.kind is Kind.EXTENSION:
        link.append("-Wl,--gc-sections")
    compiling = (*mode, "-fPIC", *host)
    # The GPU's passes have no sanitizers, and clang's OpenMP is not that of gcc, which may link.
    hip = [*mode, "-fPIC", *["-fgpu-rdc"] * profile.relocatable]
    for flag in (each for each in host if each != "-fopenmp"):
        hip += ["-Xarch_host", flag] if flag.startswith(("-fsan", "-fno-san")) else [flag]
    # What the compiler adds by itself, such as libstdc++, is kept only if it is used.
    last = LanguageFlags.joined(own, LanguageFlags(link=("-Wl,--as-needed",)))
    return replace(
        target,
        inherited=LanguageFlags(compiling, compiling, tuple(cuda), tuple(link), tuple(hip)),
        usage=replace(target.usage, flags=last),
    )


def _names_debug_flag(flags: LanguageFlags) -> bool:
    return any(re.fullmatch(r"-g(?:[1-3]|gdb.*|dwarf.*)?", flag) for flag in (*flags.c, *flags.cxx))
