"""Spells a target's profile as flags for gcc, clang and nvcc."""

from __future__ import annotations

import re
from dataclasses import replace

from cupola.command.flags import flags_if, forwarded
from cupola.model.project import Destination, Kind, LanguageFlags, Profile, Sanitizer, Target
from cupola.model.system import System


def with_profile(target: Target, destination: Destination, system: System) -> Target:
    """For MSVC, the flags are translated later, with the target's own."""
    profile, own = target.profile, target.usage.flags
    if profile is None:
        return target
    # nvcc has its own spelling of these, and objects to a second level of optimization.
    level, mode = ("-O0", "-g") if profile.debug else ("-O3", "-DNDEBUG")
    cuda = [mode] if any(re.fullmatch(r"-O\d", flag) for flag in own.cuda) else [level, mode]
    cuda += flags_if(profile.debug and "-G" not in own.cuda, "-lineinfo")
    cuda += flags_if(profile.relocatable, "-rdc=true")

    on_mac = system is System.MACOS
    both = ["-pthread", *flags_if(profile.openmp and not on_mac, "-fopenmp")]
    both += [f"-fsanitize={each.value}" for each in profile.sanitizers]
    host = [*both, *flags_if(profile.hidden, "-fvisibility=hidden")]
    # Apple's clang refuses the flag itself, though it can compile the pragmas.
    host += flags_if(profile.openmp and on_mac, "-Xpreprocessor", "-fopenmp")
    if profile.sanitizers:
        host += ["-g", "-fno-omit-frame-pointer"]
    if Sanitizer.UNDEFINED in profile.sanitizers:
        # Otherwise the program reports the error, goes on, and passes its test.
        host += ["-fno-sanitize-recover=undefined"]
    cuda += forwarded("-Xcompiler", host)

    link = [*both, *target.inherited.link, *_link_flags(target, profile, destination, system)]
    compiling = (level, mode, *flags_if(system is not System.WINDOWS, "-fPIC"), *host)
    # The GPU's passes have no sanitizers, and clang's OpenMP is not that of gcc, which may link.
    hip = [level, mode, "-fPIC", *flags_if(profile.relocatable, "-fgpu-rdc")]
    for flag in (each for each in host if each != "-fopenmp"):
        hip += ["-Xarch_host", flag] if flag.startswith(("-fsan", "-fno-san")) else [flag]
    # What the compiler adds by itself, such as libstdc++, is kept only if it is used.
    last = replace(own, link=(*own.link, *flags_if(system is System.LINUX, "-Wl,--as-needed")))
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
    stripping, collecting = flags_if(strip, "-s"), flags_if(is_module, "-Wl,--gc-sections")
    if system is System.WINDOWS:
        return [*stripping, *flags_if(bool(wants_symbols), "-g"), *collecting]
    exporting = flags_if(target.kind.is_program and target.host_symbols == "python", "-rdynamic")
    if system is System.MACOS:
        stripping = flags_if(strip, "-Wl,-S", "-Wl,-x")
        return [*exporting, *stripping, *flags_if(is_module, "-Wl,-dead_strip")]
    # A library may be needed for its initializers alone, as those that register operators are.
    flags = [*exporting, "-Wl,--no-as-needed", *stripping, *collecting]
    # OpenMP's threads outlive each call, and crash if a host's dlclose unmaps their library.
    return [*flags, *flags_if(profile.openmp and not target.kind.is_program, "-Wl,-z,nodelete")]


def _names_debug_flag(flags: LanguageFlags) -> bool:
    return any(re.fullmatch(r"-g(?:[1-3]|gdb.*|dwarf.*)?", flag) for flag in (*flags.c, *flags.cxx))
