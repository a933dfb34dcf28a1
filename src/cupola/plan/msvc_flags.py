"""Translates flags that were written for gcc into MSVC's dialect."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from cupola.command.arguments import parse
from cupola.command.flags import flags_if, forwarded
from cupola.command.options import OPTIONS
from cupola.model.project import Flags, LanguageFlags, Target
from cupola.model.report import Note
from cupola.model.steps import Dialect

# A pattern for gcc's flag, and MSVC's for it. With none, MSVC does that unasked or has no need to.
_COMPILING = {
    r"-O0": "/Od",
    r"-O[1sz]": "/O1",
    r"-O[23]?": "/O2",
    r"-Ofast": "/O2 /fp:fast",
    r"-ffast-math": "/fp:fast",
    r"-g[1-3]?|-ggdb\d?": "/Z7",
    r"-fopenmp": "/openmp",
    r"-fsanitize=address": "/fsanitize=address",
    r"-funsigned-char": "/J",
    r"-fno-rtti": "/GR-",
    r"-fno-exceptions": "/EHs-c-",
    r"-fpermissive": "/permissive",
    r"-ffunction-sections": "/Gy",
    r"-fdata-sections": "/Gw",
    r"-fno-stack-protector": "/GS-",
    r"-mavx": "/arch:AVX",
    r"-mavx2|-mfma|-mf16c": "/arch:AVX2",
    r"-mavx512\w+": "/arch:AVX512",
    r"-Wall": "/W3",
    r"-Wextra": "/W4",
    r"-Werror": "/WX",
    r"-std=(?:c|gnu)\+\+(?:98|03|11|14)": "/std:c++14",
    r"-std=(?:c|gnu)\+\+(17|20)": r"/std:c++\1",
    r"-std=(?:c|gnu)\+\+2[36]": "/std:c++latest",
    r"-std=(?:c|gnu)(?:99|11)": "/std:c11",
    r"-std=(?:c|gnu)1[78]": "/std:c17",
    r"-std=(?:c|gnu)2[x3]": "/std:clatest",
    r"-g0|-pthread|-pipe|-std=(?:c|gnu)(?:89|90)|-msse[2-4.\d]*|-mssse3|-m64|-Wno-.*": "",
    r"-f(?:PIC|pic|visibility.*|no-strict-aliasing|wrapv|no-omit-frame-pointer|exceptions)": "",
}
_LINKING = {
    r"-g[1-3]?": "/DEBUG",
    r"-Wl,--gc-sections": "/OPT:REF",
    r"-s|-O\w*|-shared|-pthread|-fopenmp|-fPIC|-rdynamic|-fsanitize=address": "",
    r"-Wl,--(?:no-)?as-needed|-Wl,--?rpath[,=].*": "",
}
# MSVC reads -D, -U and -I as they are, and -L is for its linker.
_RESPELLED = [each.name for each in OPTIONS if each.msvc and len(each.name) > 2]
_LINKERS_OWN = re.compile(r"(?i)-l(?:ibpath:.*|tcg(?::.*)?|argeaddressaware.*)")
# MSVC takes a dash for a slash, so flags that gcc has no use for are its own.
_ONLY_GCCS = re.compile(
    r"-(?!fpcvt|fastfail|force|manifest|map$|\w+:)"
    r"(?:[fmg-]|W[a-z]|X[a-z]|std=|stdlib|pedantic|static|Og)"
)
_UNIX_LIBRARIES = frozenset(
    ["m", "c", "dl", "rt", "pthread", "stdc++", "stdc++fs", "c++", "gomp", "util"]
)
_RUNTIME = re.compile(r"[/-]M[DT]d?")


def with_known_spellings(target: Target) -> Target:
    """Spells as gcc does the flags that the planner reads, such as the standard and macros."""

    def each(flags: LanguageFlags) -> LanguageFlags:
        c, cxx, cuda = (tuple(map(_known_spelling, it)) for it in (flags.c, flags.cxx, flags.cuda))
        return replace(flags, c=c, cxx=cxx, cuda=cuda)

    return replace(
        target,
        usage=replace(target.usage, flags=each(target.usage.flags)),
        files={path: replace(own, flags=each(own.flags)) for path, own in target.files.items()},
    )


def usual_flags(target: Target) -> list[str]:
    """All of a target's files must have one C runtime, so a choice for some counts for all."""
    own = target.usage.flags
    words = (word for flag in (*own.cuda, *own.c, *own.cxx) for word in re.split("[=, ]", flag))
    runtime = ["/MD", *filter(_RUNTIME.fullmatch, words)][-1]
    conforming = flags_if(target.conforming_msvc, "/utf-8", "/Zc:__cplusplus")
    return [f"/{runtime[1:]}", "/EHsc", "/bigobj", *conforming]


def for_compiler(flags: Sequence[str], note: Note) -> list[str]:
    spelled = [
        each.option.msvc + each.value if each.name else each.words[0]
        for each in parse(flags, only=_RESPELLED)
    ]
    found = _translated([it for it in spelled if not _RUNTIME.fullmatch(it)], _COMPILING, note)
    # Of several, MSVC heeds the last, and gcc all.
    widest = max((each for each in found if each.startswith("/arch:AVX")), default="")
    return [each for each in found if not each.startswith("/arch:AVX") or each == widest]


def for_nvcc(flags: Sequence[str], note: Note) -> list[str]:
    """Translates the flags that nvcc forwards to the host compiler."""
    found: list[str] = []
    for words, option, value in parse(flags, Dialect.NVCC):
        if option.name == "-Xcompiler":
            text = value.strip("' ")
            host = [_known_spelling(each) for each in re.split(r",|\s+(?=[-/])", text) if each]
            # nvcc gives the host compiler its own standard.
            host = [each for each in host if not each.startswith("-std=")]
        elif re.match(r"/|-(?:fPIC|fopenmp|pthread|Wall|Wextra|march|mavx)", words[0]):
            host = list(words)
        else:
            found += words
            continue
        found += forwarded("-Xcompiler", for_compiler(host, note))
    return found


def for_linker(flags: Sequence[str], note: Note) -> list[str]:
    spelled: list[str] = []
    for words, option, value in parse(flags, only=["-L", "-l"]):
        if not option.name or _LINKERS_OWN.fullmatch(words[0]):
            spelled += words
        elif option.name == "-l":
            spelled += library_files([value])
        else:
            spelled.append(option.msvc + value)
    return _translated(spelled, _LINKING, note)


def library_files(libraries: Sequence[str]) -> Flags:
    names = (each.removeprefix(":") for each in libraries if each not in _UNIX_LIBRARIES)
    return tuple(each if each.lower().endswith((".lib", ".a")) else f"{each}.lib" for each in names)


def _known_spelling(flag: str) -> str:
    # To gcc, these ask for a depfile.
    if _RUNTIME.fullmatch(flag):
        return f"/{flag[1:]}"
    flag = re.sub(r"^[/-]std:c\+\+(?:latest|23preview)$", "-std=c++23", flag)
    # A database of debug information could not be shared by compiles, or cached.
    flag = re.sub(r"^[/-]Z[iI]$", "/Z7", flag)
    return re.sub(r"^/(?=[DUI].)", "-", re.sub(r"^[/-]std:(?=c\+\+)", "-std=", flag))


def _translated(flags: Sequence[str], table: Mapping[str, str], note: Note) -> list[str]:
    found, unknown = [], []
    for flag in flags:
        matches = (re.fullmatch(pattern, flag) for pattern in table)
        if match := next(filter(None, matches), None):
            found += match.expand(table[match.re.pattern]).split()
        elif _ONLY_GCCS.match(flag):
            unknown.append(flag)
        else:
            found.append(flag)
    if unknown:
        note(f"MSVC has nothing like {' '.join(dict.fromkeys(unknown))}, so that is left out")
    return found
