"""Trims preprocessed files in place. The engine runs this as a process beside the compilers."""

from __future__ import annotations

import argparse
import gc
import os
import sys
from pathlib import Path

from cupola.headers import NOT_WORTH_IT
from cupola.headers.lean import Program
from cupola.headers.text import Origin, Reader, UnsureError

# With less library text than this, trimming costs more time than it saves.
_WORTHWHILE_CHARACTERS = 1_000_000


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--library", action="append", required=True)
    parser.add_argument("--cut-bodies", action="store_true")
    parser.add_argument("files", nargs="+", type=Path)
    arguments = parser.parse_args()
    # Nothing here becomes garbage before the end, and searching for some takes a fifth of the time.
    gc.disable()
    reader = Reader(arguments.library)
    try:
        passes = [list(reader.sections(arguments.files[0].read_bytes()))]
        library = (each for each in passes[0] if each.origin is Origin.LIBRARY)
        if (
            sum(len(each.raw) for each in library if "intrin.h" not in each.raw[:200])
            < _WORTHWHILE_CHARACTERS
        ):
            sys.exit(NOT_WORTH_IT)
        passes += [list(reader.sections(file.read_bytes())) for file in arguments.files[1:]]
        trimmed = Program(passes).trimmed(cut_bodies=arguments.cut_bodies)
        for file, text in zip(arguments.files, trimmed, strict=True):
            file.write_bytes(text)
    except UnsureError as error:
        sys.exit(str(error))
    os._exit(0)
