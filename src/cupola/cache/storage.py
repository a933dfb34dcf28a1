"""Defines what the cache asks of a place that keeps its entries, and an entry's file format."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol

FORMAT = "v1"
"""Names the format of entries. Each format has its own folder on disk and its own ccache keys."""


class Entry(NamedTuple):
    facts: Any
    data: bytes
    path: Path | None = None


class Storage(Protocol):
    """Keeps several entries under each key. It may lose any of them, but never fails a build."""

    def entries(self, key: str) -> Iterator[Entry]: ...

    def add(self, key: str, variant: str, facts: dict[str, Any], data: bytes) -> None:
        """Stores an entry. `variant` tells it from the others of its key."""

    def count_hit(self, entry: Entry) -> None: ...

    def count_miss(self) -> None: ...


def write_entry(file: Path | IO[bytes], entry: Entry, compression: int) -> None:
    with zipfile.ZipFile(file, "w", compression, compresslevel=1) as archive:
        archive.writestr("facts", json.dumps(entry.facts))
        archive.writestr("object", entry.data)


def read_entry(file: Path | IO[bytes]) -> Entry | None:
    """Returns None if the file is damaged or gone."""
    try:
        with zipfile.ZipFile(file) as archive:
            return Entry(json.loads(archive.read("facts")), archive.read("object"))
    except Exception:
        # zipfile has a different exception for nearly each way of being damaged.
        return None
