"""The flags that a target's profile stands for, in the dialects of gcc, clang and nvcc."""

from __future__ import annotations

import re
from dataclasses import replace

from cupola.model.project import Destination, Kind, LanguageFlags, Profile, Sanitizer, Target
from cupola.model.system import System


def with_profile(target: Target, destination: Destination, system: System) -> Target:
    """For MSVC, the flags are translated later, with the target's own."""
    profile, own = target.profile, target.usage.flags
    if profile is None:
        return target
    # nvcc has its own spelling of these, and objects to a second level of optimization.
    mode = ["-O0", "-g"] if profile.debug else ["-O3", "-DNDEBUG"]
    cuda = mode[any(re.fullmatch(r"-O\d", flag) for flag in own.cuda) :]
    cuda += ["-lineinfo"] * (profile.debug and "-G" not in own.cuda)
    cuda += ["-rdc=true"] * profile.relocatable

    on_mac = system is System.MACOS
    both = ["-pthread", *["-fopenmp"] * (profile.openmp and not on_mac)]
    both += [f"-fsanitize={each.value}" for each in profile.sanitizers]
    host = [*both, *["-fvisibility=hidden"] * profile.hidden]
    # Apple's clang refuses the flag itself, though it can compile the pragmas.
    host += ["-Xpreprocessor", "-fopenmp"] * (profile.openmp and on_mac)
    if profile.sanitizers:
        host += ["-g", "-fno-omit-frame-pointer"]
    if Sanitizer.UNDEFINED in profile.sanitizers:
        # Otherwise the program reports the fault, goes on, and passes its test.
        host += ["-fno-sanitize-recover=undefined"]
    cuda += [word for flag in host for word in ("-Xcompiler", flag)]

    link = [*both, *target.inherited.link, *_link_flags(target, profile, destination, system)]
    compiling = (*mode, *["-fPIC"] * (system is not System.WINDOWS), *host)
    # The GPU's passes have no sanitizers, and clang's OpenMP is not that of gcc, which may link.
    hip = [*mode, "-fPIC", *["-fgpu-rdc"] * profile.relocatable]
    for flag in (each for each in host if each != "-fopenmp"):
        hip += ["-Xarch_host", flag] if flag.startswith(("-fsan", "-fno-san")) else [flag]
    # What the compiler adds by itself, such as libstdc++, is kept only if it is used.
    last = LanguageFlags.joined(
        own, LanguageFlags(link=("-Wl,--as-needed",) * (system is System.LINUX))
    )
    return replace(
        target,
        inherited=LanguageFlags(compiling, compiling, tuple(cuda), tuple(link), tuple(hip)),
        usage=replace(target.usage, flags=last),
    )


def _link_flags(
    target: Target, profile: Profile, destination: Destination, system: System
) -> list[str]:
    wants_symbols = profile.debug or profile.sanitizers or _names_debug_flag(target.usage.flags)
    strip = destination is not Destination.IN_PLACE and not wants_symbols
    is_module = target.kind is Kind.EXTENSION
    if system is System.WINDOWS:
        return ["-s"] * strip + ["-g"] * bool(wants_symbols) + ["-Wl,--gc-sections"] * is_module
    flags = ["-rdynamic"] * (target.kind.is_program and target.host_symbols == "python")
    if system is System.MACOS:
        return flags + ["-Wl,-S", "-Wl,-x"] * strip + ["-Wl,-dead_strip"] * is_module
    # A library may be needed for its initializers alone, as those that register operators are.
    flags += ["-Wl,--no-as-needed", *["-s"] * strip, *["-Wl,--gc-sections"] * is_module]
    # OpenMP's threads outlive each call, and crash if a host's dlclose unmaps their library.
    return flags + ["-Wl,-z,nodelete"] * (profile.openmp and not target.kind.is_program)


def _names_debug_flag(flags: LanguageFlags) -> bool:
    return any(re.fullmatch(r"-g(?:[1-3]|gdb.*|dwarf.*)?", flag) for flag in (*flags.c, *flags.cxx))
