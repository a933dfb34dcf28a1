"""How each system's linker is told the same things, through gcc or clang."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from cupola.model.project import Kind, Target
from cupola.model.steps import SCRATCH
from cupola.model.system import System
from cupola.model.toolchain import BUILT_FOR_TORCH, Toolchain
from cupola.plan import windows
from cupola.plan.run_paths import ORIGIN
from cupola.plan.unit import uses_torch


def linker_for(target: Target, toolchain: Toolchain) -> Elf:
    kinds = {System.LINUX: Elf, System.MACOS: MachO, System.WINDOWS: MinGw}
    return kinds[toolchain.python.system](target, toolchain)


class Elf:
    def __init__(self, target: Target, toolchain: Toolchain) -> None:
        self.target = target
        self.toolchain = toolchain

    @property
    def written(self) -> str:
        return f"{self.target.output}.part"

    def first(self) -> list[str]:
        kind, name = self.target.kind, self.target.output.name
        return ["-shared"] * (not kind.is_program) + _passed(
            [f"-soname={name}"] * (kind is Kind.SHARED)
        )

    def archive(self, path: Path, *, whole: bool, hidden: bool) -> list[str]:
        words = (
            ["-Wl,--whole-archive", str(path), "-Wl,--no-whole-archive"] if whole else [str(path)]
        )
        return words + _passed([f"--exclude-libs={path.name}"] * hidden)

    def shared(self, path: Path) -> str:
        return str(path)

    def run_paths(self, folders: Sequence[str], indirect: Sequence[Path]) -> list[str]:
        """`indirect` are the folders of the libraries that its libraries need."""
        needed = (f"-rpath-link={each}" for each in indirect if self.target.kind.is_program)
        return _passed([*(f"-rpath={each}" for each in folders), *needed])

    def last(self) -> list[str]:
        torch, marks = self.toolchain.torch, []
        # A module of a pyproject.toml has a loader beside it, which says the same.
        has_loader = self.target.profile and self.target.kind is Kind.EXTENSION
        if torch and uses_torch(self.target, torch) and not has_loader:
            version = "_".join(re.findall(r"\d+", torch.version)[:3])
            marks.append(f"--defsym={BUILT_FOR_TORCH}{version}=0")
        # The linker lists what it read, which tells the engine when to link again.
        return [*_passed(marks), "-Wl,--trace"]


class MachO(Elf):
    @property
    def written(self) -> str:
        # The file's name is part of its signature.
        return f"{SCRATCH}/{self.target.output.name}"

    def first(self) -> list[str]:
        target = self.target
        # Tools that repair wheels write longer names into the file.
        flags = [*self.toolchain.apple_flags, "-Wl,-headerpad_max_install_names"]
        if target.kind is Kind.SHARED:
            flags += ["-dynamiclib", *_passed(["-install_name", f"@rpath/{target.output.name}"])]
        elif not target.kind.is_program:
            flags.append("-bundle")
        if target.host_symbols != "none" and not target.kind.is_program:
            flags += ["-undefined", "dynamic_lookup"]
        return flags

    def archive(self, path: Path, *, whole: bool, hidden: bool) -> list[str]:
        return _passed(["-force_load", str(path)]) if whole else [str(path)]

    def run_paths(self, folders: Sequence[str], indirect: Sequence[Path]) -> list[str]:
        spelt = (each.replace(ORIGIN, "@loader_path", 1) for each in folders)
        return _passed(word for each in dict.fromkeys(spelt) for word in ("-rpath", each))

    def last(self) -> list[str]:
        only = self.target.entry and self.target.profile and self.target.profile.hidden
        # Its static libraries' symbols would be exported too, and shared with other modules'.
        return ["-Wl,-t", *_passed(["-exported_symbol", "_PyInit_*"] * bool(only))]


class MinGw(Elf):
    written = MachO.written

    def first(self) -> list[str]:
        target = self.target
        options = ["--no-insert-timestamp"]
        options += [f"--out-implib={each}" for each in windows.import_libraries(target)]
        options += [f"--require-defined={target.entry}"] * bool(target.entry)
        if windows.exports_all(target):
            options += ["--export-all-symbols", "--exclude-libs=libpthread.a:libwinpthread.a"]
        elif target.profile:
            options.append("--exclude-all-symbols")
        # The compiler's own DLLs are not on the machines that will use it. Other libraries may be.
        shape = ["-shared"] * (not target.kind.is_program)
        return [*shape, "-static", *_passed(options), "-Wl,-Bdynamic"]

    def shared(self, path: Path) -> str:
        return str(windows.linked_file(path))

    def run_paths(self, folders: Sequence[str], indirect: Sequence[Path]) -> list[str]:
        return []

    def last(self) -> list[str]:
        return [*windows.python_libraries(self.target, self.toolchain.python), "-Wl,-Bstatic"]


def _passed(options: Iterable[str]) -> list[str]:
    """-Wl would split them at commas."""
    return [word for option in options for word in ("-Xlinker", option)]
