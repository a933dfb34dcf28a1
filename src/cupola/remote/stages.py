"""Finds the stages that depend only on their flags and one file, which any machine can run."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from pathlib import Path
from typing import NamedTuple

from cupola.command.arguments import take
from cupola.command.flags import NEEDS_ONE_STEP
from cupola.command.nvcc_stages import Stage
from cupola.command.options import FOR_PREPROCESSOR
from cupola.model.settings import LAUNCHERS

_PREPROCESSED_AS = {".c": ".i", ".cc": ".ii", ".cpp": ".ii", ".cxx": ".ii", ".ii": ".ii"}
# With one such as -march=native, the result depends on the machine, more files or a single run.
LOCAL_ONLY_FLAG = re.compile(
    rf"""
      -x(?!$|cu$).* | -[CPv] | -CC | -Xclang | -Wa,.* | {NEEDS_ONE_STEP}
    | (?!-[DI]).*(?:=native|-f(?:plugin|sanitize|directives-only|input-charset|reflection)).*
    """,
    re.VERBOSE,
)
# For each of nvcc's tools, the options with the files that sccache knows it to read or write.
_FILE_OPTIONS = {
    "cudafe++": {"--gen_c_file_name"},
    "cicc": {
        "--gen_c_file_name",
        "--gen_device_file_name",
        "--module_id_file_name",
        "--stub_file_name",
    },
    "ptxas": set(),
}
_NAMES_FOLDER = re.compile(r"-g|--?debug.*|--?generate-line-info|-lineinfo|.*-lto.*|.*show-src")
_GPU_SOURCES = (".ii", ".ptx")


class RemoteStage(NamedTuple):
    program: str
    flags: list[str]
    source: Path
    output: Path
    folder: Path
    """Where it runs."""
    for_gpu: bool = False
    preprocess: Sequence[str] = ()
    """The command that makes its source, here."""

    def argv(self, output: Path) -> list[str]:
        """Returns the command in the order that sccache expects, which a later nvcc's is not."""
        source = self.source.name if self.source.parent == self.folder else str(self.source)
        option = _output_option(os.path.basename(self.program))
        files = [source, option, str(output)] if option == "-o" else [option, str(output), source]
        return [self.program, *self.flags, *files]


def host_stage(words: Sequence[str], root: Path, scratch: Path) -> RemoteStage | None:
    """Recognizes `COMPILER FLAGS -c SOURCE -o OUTPUT`, where `-c` may be anywhere."""
    leading = list(takewhile(lambda word: not word.startswith(("-", "@")), words))
    programs = [each for each in leading if os.path.basename(each) not in LAUNCHERS]
    rest = list(_expanded(words[len(leading) :], scratch))
    if len(programs) != 1 or rest.count("-c") != 1 or rest[-2:-1] != ["-o"]:
        return None
    *flags, source, _, output = (each for each in rest if each != "-c")
    kept, dropped = take(flags, (*FOR_PREPROCESSOR, "-x"))
    languages = {each.value for each in dropped if each.name == "-x"}
    suffix = _PREPROCESSED_AS.get(Path(source).suffix)
    if not suffix or languages - {"c++"} or (languages and suffix != ".ii"):
        return None
    # A C++ driver takes a .c file for C++, but its preprocessed text for C.
    if suffix == ".i" and "++" in os.path.basename(programs[0]):
        return None
    if any(map(LOCAL_ONLY_FLAG.fullmatch, flags)) or any(_names_file(each, root) for each in kept):
        return None
    if source.endswith(".ii"):
        stage = RemoteStage(programs[0], [*kept, "-c"], Path(source), root / output, root)
        return stage if stage.source.parent == scratch else None
    text = scratch / f"whole{suffix}"
    preprocess = [programs[0], *flags, source, "-E", "-o", str(text)]
    return RemoteStage(programs[0], [*kept, "-c"], text, root / output, root, preprocess=preprocess)


def gpu_stage(stage: Stage, root: Path, scratch: Path) -> RemoteStage | None:
    """Recognizes one of nvcc's inner tools, unless it names a file that sccache would miss."""
    words, tool = stage.argv, stage.tool
    if tool not in _FILE_OPTIONS:
        return None
    # The scratch folder's name would keep a cache from ever finding the result again.
    folder = root if any(map(_NAMES_FOLDER.fullmatch, words)) else scratch
    flags, sources, outputs = [], [], []
    for before, word in pairwise(words):
        if Path(word).parent != scratch or before.startswith("--orig_src"):
            is_label = before.startswith("--orig_src") and not word.startswith("-")
            # sccache drops a word that follows no option.
            is_loose = not (word.startswith("-") or before.startswith("-"))
            if not is_label and (is_loose or str(scratch) in word or _names_file(word, root)):
                return None
            if word != _output_option(tool):
                flags.append(word)
        elif before == _output_option(tool):
            outputs.append(Path(word))
        elif before in _FILE_OPTIONS[tool]:
            flags.append(Path(word).name if folder == scratch else word)
        elif word in stage.inputs:
            sources.append(Path(word))
        else:
            return None
    if len(sources) != 1 or len(outputs) != 1 or sources[0].suffix not in _GPU_SOURCES:
        return None
    return RemoteStage(words[0], flags, sources[0], outputs[0], folder, for_gpu=True)


def _output_option(tool: str) -> str:
    return "--module_id_file_name" if tool == "cudafe++" else "-o"


def _expanded(words: Sequence[str], scratch: Path) -> Iterator[str]:
    """Expands the plan's response files, whose escapes launchers don't read."""
    for word in words:
        if word.startswith(f"@{scratch}/"):
            yield from shlex.split(os.fsdecode(Path(word[1:]).read_bytes()))
        else:
            yield word


def _names_file(word: str, root: Path) -> bool:
    return any(os.path.isfile(os.path.join(root, part)) for part in re.split(r"[=,@]", word))
