"""One source of one target, with everything that every compiler dialect needs settled."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

from cupola.model.project import Flags, Macro, Target
from cupola.model.steps import Action, Dialect, Lean, Step
from cupola.model.toolchain import Compiler, Cuda, Torch

_DEPENDENCY_FLAG = re.compile(
    r"-MM?D|-MP|-M[FTQ].*|--generate-(?:nonsystem-)?dependencies-with-compile"
)
NEEDS_ONE_STEP = r".*-Xpreprocessor.*|.*-Wp,(?:.*,)?(?!-[DUI]).*"
"""What gcc passes to its preprocessor reaches the compiler too, unless those two run apart."""
PASSES_ON = re.compile(r"-X\w+|--\w+-options")
"""The options that hand the next word to another tool."""
_INCLUDE_OPTIONS = """-I -isystem -iquote -idirafter --include-path --system-include
    /I /external:I -external:I /imsvc -imsvc""".split()  # noqa: SIM905


@dataclass(frozen=True)
class Unit:
    root: Path
    target: Target
    source: Path
    output: Path
    before: Sequence[str]
    """Flags that the target's macros override."""
    macros: Sequence[Macro]
    includes: Sequence[Path]
    system_includes: Sequence[Path]
    after: Sequence[str]
    file_names: Sequence[tuple[Path, str]]
    """What `__FILE__` shows in place of each folder, so that no build path reaches the module."""
    lean: Lean | None
    reads_torch: bool
    files: Sequence[tuple[str, str]] = ()
    """Generated files, by name. The include path has them just before the system's."""

    def step(
        self,
        argv: Sequence[str],
        written: str,
        tools: Sequence[Compiler | Cuda],
        built_in: Sequence[Path],
    ) -> Step:
        """`built_in` are the folders that the compiler searches unasked."""
        return Step(
            Action.COMPILE,
            self.target.name,
            self.label,
            argv=tuple(argv),
            output=self.output,
            written=written,
            tools="".join(each.identity for each in tools),
            programs=tuple(path for each in tools for path in each.programs),
            reads_torch=self.reads_torch,
            inputs=tuple(self.root / each for each in (self.source, *self.target.depends)),
            search=self._search(built_in),
            scratch_files=tuple(self.files),
            lean=self.lean,
            optional=self.target.optional,
            after=self.target.generated,
            dialect=Dialect.GNU,
        )

    @property
    def label(self) -> str:
        inside = self.source.is_absolute() and self.source.is_relative_to(self.root)
        return str(self.source.relative_to(self.root) if inside else self.source)

    def _search(self, built_in: Sequence[Path]) -> tuple[Path, ...]:
        flags = [*self.before, *self.after]
        # A list for another tool, as in -Xcompiler=-Ia,-Ib or -Wp,-Ia, may name some too.
        flags += [part for flag in flags for part in re.split(r"[=, ]+(?=[-/])", flag)]
        named = map(Path, option_values(flags, _INCLUDE_OPTIONS))
        folders = (*self.includes, *named, *self.system_includes, *built_in, Path())
        return tuple(dict.fromkeys(self.root / folder for folder in folders))

    def prefix_maps(self) -> list[str]:
        # The option has no way to write a folder whose name holds an equals sign.
        return [
            f"-fmacro-prefix-map={os.path.join(folder, '')}={shown}"
            for folder, shown in self.file_names
            if "=" not in str(folder)
        ]


def uses_torch(target: Target, torch: Torch | None) -> bool:
    if torch is None:
        return False
    flags = (*target.usage.flags.cxx, *target.usage.flags.cuda)
    folders = (*target.usage.includes, *map(Path, option_values(flags, ["-I", "-isystem"])))
    return torch.includes[0] in folders


def as_operand(path: Path | str) -> str:
    """A path that no program could take for an option or a response file."""
    return f"./{path}" if str(path).startswith(("-", "@")) else str(path)


def response_file(words: Sequence[str]) -> str:
    """The text from which gcc, clang and binutils read these words as `@file`."""
    return "\n".join(re.sub(r"(\W)", r"\\\1", word) for word in words)


def macro_flag(macro: Macro) -> str:
    if macro.value is None:
        return f"-U{macro.name}"
    return f"-D{macro.name}={macro.value}"


def grouped(flags: Sequence[str]) -> list[Flags]:
    """Each flag, after any option that passes it on. Left alone, that would take the next flag."""
    words = iter(flags)
    return [(flag, *islice(words, 1)) if PASSES_ON.fullmatch(flag) else (flag,) for flag in words]


def without_dependency_flags(flags: Sequence[str]) -> list[str]:
    """The engine needs every header listed, and where it asked; -MMD would leave some out."""
    return [
        flag
        for before, group in pairwise([("",), *grouped(flags)])
        if not _DEPENDENCY_FLAG.fullmatch(group[-1]) and before[-1] not in ("-MF", "-MT", "-MQ")
        for flag in group
    ]


def option_values(flags: Sequence[str], options: Sequence[str]) -> Iterator[str]:
    """The values of those options, whether joined to them or following them."""
    for flag, following in zip(flags, [*flags[1:], ""], strict=False):
        for option in options:
            if flag.startswith(option):
                yield flag[len(option) :].removeprefix("=") or following
