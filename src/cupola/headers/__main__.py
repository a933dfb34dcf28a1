"""Trims preprocessed files in place, on request from the engine.

One process serves many compiles, since they share nearly all their text. A request is a line of
JSON on standard input, and its answer a line on standard output.
"""

from __future__ import annotations

import gc
import json
import os
import sys
from functools import cache
from pathlib import Path

from cupola.headers.lean import Program
from cupola.headers.text import Origin, Reader, UnsureError

# With less library text than this, trimming costs more time than it saves.
_WORTHWHILE_CHARACTERS = 1_000_000

_reader = cache(Reader)


def main() -> None:
    # Collecting garbage as it arises would take a fifth of the time.
    gc.disable()
    for line in sys.stdin:
        request = json.loads(line)
        try:
            files = list(map(Path, request["files"]))
            answer = _trim(files, tuple(request["libraries"]), cut_bodies=request["cut_bodies"])
            print(json.dumps({"trimmed": answer}), flush=True)
        except (UnsureError, OSError) as error:
            print(json.dumps({"error": str(error)}), flush=True)
        gc.freeze()
    os._exit(0)


def _trim(files: list[Path], libraries: tuple[str, ...], *, cut_bodies: bool) -> bool:
    reader = _reader(libraries)
    passes = [list(reader.sections(files[0].read_bytes()))]
    library = (each for each in passes[0] if each.origin is Origin.LIBRARY)
    size = sum(len(each.raw) for each in library if "intrin.h" not in each.raw[:200])
    if size < _WORTHWHILE_CHARACTERS:
        return False
    passes += [list(reader.sections(file.read_bytes())) for file in files[1:]]
    for file, text in zip(files, Program(passes).trimmed(cut_bodies=cut_bodies), strict=True):
        file.write_bytes(text)
    return True
