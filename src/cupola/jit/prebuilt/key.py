"""Computes the key that identifies a call on any machine, the same in every manifest format."""

from __future__ import annotations

import hashlib
import json
import os
import re
import sysconfig
from pathlib import Path

from cupola.jit.request import LoadRequest, python_abi, summary

_CHUNK = 1 << 20


def key_of(request: LoadRequest) -> str:
    arguments = json.dumps(request.arguments, default=os.fspath)
    folders = [*map(str, bases_of(request)), sysconfig.get_path("platlib")]
    for number, folder in sorted(enumerate(folders), key=lambda each: -len(each[1])):
        # A macro's value is part of the code, so only the folder of an option is normalized.
        spelt = re.escape(json.dumps(folder)[1:-1])
        arguments = re.sub(rf'("(?:-[IL]|-isystem)?){spelt}(?=[/"])', rf"\1<{number}>", arguments)
    sources = [(each.name, file_digest(each)) for each in request.sources]
    return summary([request.name, sources, request.texts, arguments, python_abi(), request.torch])


def bases_of(request: LoadRequest) -> list[Path]:
    """Returns the folders that hold the module's own files, wherever they are installed."""
    return list(dict.fromkeys([*(each.parent for each in request.sources), *request.includes]))


def file_digest(path: Path) -> str:
    """Returns nothing for a file that is not there, or that this user may not look for."""
    if not os.path.isfile(path):
        return ""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            digest.update(chunk)
    return digest.hexdigest()
