"""Computes SHA-256 digests, as hexadecimal text. Stored keys depend on their exact values."""

from __future__ import annotations

import hashlib
import json
import os
from pathlib import Path

_CHUNK_BYTES = 1 << 20


def digest(value: object) -> str:
    """Returns the digest of the value's JSON, in which a path counts as its text."""
    return bytes_digest(json.dumps(value, default=os.fspath).encode())


def bytes_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def name_digest(name: str | Path) -> str:
    """Returns the digest of a path or name, as the file system encodes it."""
    return bytes_digest(os.fsencode(name))


def file_digest(path: Path) -> str:
    """Returns the digest of the content, or "" if this user finds no file there."""
    if not os.path.isfile(path):
        return ""
    hashed = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            hashed.update(chunk)
    return hashed.hexdigest()
