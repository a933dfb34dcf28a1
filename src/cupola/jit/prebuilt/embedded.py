"""Finds the files that `.incbin` and `.include` read, which no compiler reports."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from cupola.command.path_arguments import paths_in, words_of
from cupola.model.errors import CupolaError
from cupola.model.steps import DEPFILE, SCRATCH, Step
from cupola.process.forks import forks_delayed, temporary_folder

_DIRECTIVE = re.compile(r"\.incbin|\.include\s*\\?\"")
_LINE_MARKER = re.compile(r"(?m)^#.*")
_BETWEEN_LITERALS = re.compile(r'(?<!\\)"\s*"')
_LONGEST_NAME = 1000


def embedded_files(compiles: Iterable[Step], root: Path) -> Iterator[tuple[Path, str]]:
    """Yields each file with the name that led to it.

    Macros of the preprocessor or of the assembler may supply the name. So every string that names a
    file counts, in a source as it is written and as it is preprocessed.
    """
    for step in compiles:
        named = map(Path, paths_in(words_of(step), root))
        folders = list(filter(os.path.isdir, dict.fromkeys([root, *step.search, *sorted(named)])))
        # nvcc preprocesses for the device, which leaves out what is for the host alone.
        waiting = [_preprocessed(step, root), os.fsdecode((root / step.inputs[0]).read_bytes())]
        found: set[Path] = set()
        while waiting:
            text = _BETWEEN_LITERALS.sub("", _LINE_MARKER.sub("", waiting.pop()))
            if not _DIRECTIVE.search(text):
                continue
            for name in _strings(text):
                for path in filter(os.path.isfile, {each / name for each in folders} - found):
                    found.add(path)
                    yield path, name
                    if ".include" in text:
                        waiting.append(path.read_bytes().decode(errors="surrogateescape"))


def _strings(text: str) -> set[str]:
    parts = (each.rstrip("\\") for each in text.split('"'))
    return {each for each in parts if 0 < len(each) < _LONGEST_NAME and "\n" not in each}


def _preprocessed(step: Step, root: Path) -> str:
    with temporary_folder() as scratch:
        for name, text in step.scratch_files:
            (scratch / name).write_bytes(os.fsencode(text))
        for name, path in step.scratch_links:
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).symlink_to(path)
        output = scratch / "preprocessed"
        changes = {"-c": "-E", step.written: str(output)}
        argv = [
            changes.get(each, each).replace(SCRATCH, str(scratch))
            for each in _for_preprocessing(step)
        ]
        # The plan has already merged nvcc's variables into its arguments.
        environ = {name: os.environ[name] for name in os.environ if not name.startswith("NVCC_")}
        environ |= {name: value.replace(SCRATCH, str(scratch)) for name, value in step.variables}
        with forks_delayed():
            done = subprocess.run(argv, cwd=root, env=environ, capture_output=True, check=False)
        if done.returncode:
            raise CupolaError(
                f"preprocessing {step.label} failed, so the files that it embeds are not known",
                evidence=os.fsdecode(done.stderr).splitlines()[-3:],
                fix="embed the data through a header, or load this module without --prebuild",
            )
        return os.fsdecode(output.read_bytes())


def _for_preprocessing(step: Step) -> list[str]:
    """nvcc refuses to preprocess for several archs, or while it writes a depfile."""
    others = [each for each in step.argv if each.startswith(("-gencode=", "--generate-code="))][1:]
    argv = [each for each in step.argv if each not in others]
    if DEPFILE in argv:
        end = argv.index(DEPFILE) + 1
        del argv[end - len(("-MD", "-MT", "object", "-MF", DEPFILE)) : end]
    return argv
