"""Trims preprocessed files in place, on request from the engine.

One process serves many compiles, since they share nearly all their text. A request is a line of
JSON on standard input, and its answer a line on standard output. Before an answer, and when the
requests end, the process may turn to the engine's cache.
"""

from __future__ import annotations

import gc
import json
import os
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cupola.lean.trimmer.hazards import refuse_lossy_pragmas
from cupola.lean.trimmer.index import INDEX, BlobStore, encode
from cupola.lean.trimmer.splicing import Splicer
from cupola.lean.trimmer.text import Origin, Reader, UnsureError
from cupola.lean.trimmer.translation_unit import TranslationUnit

# With less library text than this, trimming costs more time than it saves.
_WORTHWHILE_CHARACTERS = 1_000_000

# A conda environment has every other package's headers in the same folder as these.
_TORCH_FOLDERS = ("ATen", "c10", "caffe2", "torch", "pybind11", "fmt")

_splicer = cache(Splicer)


@cache
def _reader(libraries: tuple[str, ...]) -> Reader:
    return Reader([os.path.join(root, name) for root in libraries for name in _TORCH_FOLDERS])


class _TrimRequest(NamedTuple):
    files: list[str]
    libraries: list[str]
    stub_folder: str  # This is empty if the preprocessor read no stub headers.
    cut_bodies: bool
    split: bool  # The plain compile would not have run the preprocessor by itself.
    cache: bool


class _EngineCache:
    """Uses the engine's cache through the pipes. A line with the size precedes any data."""

    def get(self, key: str) -> bytes:
        _send({"key": key})
        return sys.stdin.buffer.read(int(sys.stdin.buffer.readline()))

    def put(self, key: str, data: bytes) -> None:
        _send({"key": key, "size": len(data)}, data)


def main() -> None:
    # Collecting garbage as it arises would take a fifth of the time.
    gc.disable()
    store = _EngineCache()
    for line in sys.stdin.buffer:
        try:
            _send({"trimmed": _trim(_TrimRequest(**json.loads(line)), store)})
        except (UnsureError, OSError) as error:
            _send({"error": str(error)})
        gc.freeze()
    INDEX.save(store)
    os._exit(0)


def _send(message: dict[str, object], data: bytes = b"") -> None:
    sys.stdout.buffer.writelines([json.dumps(message).encode(), b"\n", data])
    sys.stdout.buffer.flush()


def _trim(request: _TrimRequest, store: BlobStore) -> bool:
    """Returns False if trimming would not pay."""
    files, libraries = list(map(Path, request.files)), tuple(request.libraries)
    reader = _reader(libraries)
    if stub_folder := request.stub_folder:
        passes = _splicer(stub_folder, libraries[0], reader).spliced(map(Path.read_bytes, files))
    else:
        passes = [list(reader.sections(files[0].read_bytes()))]
        library = (each for each in passes[0] if each.origin is Origin.LIBRARY)
        size = sum(len(each.raw) for each in library if "intrin.h" not in each.raw[:200])
        if size < _WORTHWHILE_CHARACTERS:
            return False
        passes += [list(reader.sections(file.read_bytes())) for file in files[1:]]
    if request.split:
        refuse_lossy_pragmas(passes[0])
    unit = TranslationUnit(passes)
    if not request.cache:
        plan = unit.plan(cut_bodies=request.cut_bodies)
    elif stored := store.get(key := unit.key(cut_bodies=request.cut_bodies)):
        plan = json.loads(stored)
    else:
        INDEX.load(store, libraries)
        plan = unit.plan(cut_bodies=request.cut_bodies)
        store.put(key, encode(plan).encode())
    for file, text in zip(files, unit.edited(plan), strict=True):
        file.write_bytes(text)
    return True
