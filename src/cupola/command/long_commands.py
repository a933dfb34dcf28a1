"""Moves the arguments of a command that is too long for Windows into a response file."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from itertools import pairwise, takewhile
from pathlib import Path
from subprocess import list2cmdline

from cupola.command.flags import response_file
from cupola.model.steps import Dialect

# A process takes 32,767 characters, but a compiler may be a batch file, and nvcc runs cmd.exe.
_LONGEST = 8000


def within_limit(argv: Sequence[str], dialect: Dialect | None, file: Path) -> Sequence[str]:
    if sys.platform != "win32" or dialect is None or len(list2cmdline(argv)) <= _LONGEST:
        return argv
    # A launcher, such as ccache, and its compiler stay on the command line.
    programs = [argv[0], *takewhile(lambda word: not word.startswith(("-", "/")), argv[1:2])]
    words = argv[len(programs) :]
    if dialect is Dialect.GNU:
        file.write_bytes(os.fsencode(response_file(words)))
        return [*programs, f"@{file}"]
    # MSVC limits the length of a line, and wants an option's value on the same one.
    text = "".join(
        (" " if before[:1] in "-/" and word[:1] not in "-/" else "\n") + list2cmdline([word])
        for before, word in pairwise(["-", *words])
    )
    if dialect is Dialect.NVCC:
        file.write_bytes(os.fsencode(text))
        return [*programs, "--options-file", str(file)]
    file.write_text(text, "utf-16")
    return [*programs, f"@{file}"]
