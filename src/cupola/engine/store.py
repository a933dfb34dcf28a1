"""The cache's files: a zip for each entry, renamed into place, so that readers take no lock."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import threading
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from cupola.model.settings import Settings
from cupola.probe.places import cache_folder

FORMAT = "v1"
"""The folder of this format's entries. Another format gets another folder."""
_MOST_TRIED = 32
_KEPT_AFTER_EVICTION = 0.8
_LOCK_SECONDS = 20


class Entry(NamedTuple):
    path: Path
    facts: Any
    data: bytes


class Usage(NamedTuple):
    entries: int
    size: int
    hits: int
    misses: int


class Store:
    def __init__(self, settings: Settings, say: Callable[[str], None]) -> None:
        self._home = cache_folder(settings)
        self._folder = self._home / FORMAT
        self._limit = settings.cache_size
        self._say = say
        self._counts: Counter[str] = Counter()
        self._writable = True
        self._lock = threading.RLock()

    def entries(self, key: str) -> Iterator[Entry]:
        """The most recently used first. One that can't be read is passed over."""
        for _, _, path in sorted(_listed(self._place(key)), reverse=True)[:_MOST_TRIED]:
            try:
                with zipfile.ZipFile(path) as archive:
                    facts, data = json.loads(archive.read("facts")), archive.read("object")
                is_ours = facts["key"] == key
            except Exception:
                # zipfile has a different exception for nearly each way of being damaged.
                continue
            if is_ours:
                yield Entry(path, facts, data)

    def note_use(self, entry: Entry) -> None:
        with suppress(OSError):
            os.utime(entry.path)

    def count_hit(self, entry: Entry) -> None:
        self.note_use(entry)
        with self._lock:
            self._counts["hits"] += 1

    def count_miss(self) -> None:
        with self._lock:
            self._counts["misses"] += 1

    def add(self, key: str, variant: str, facts: dict[str, Any], data: bytes) -> None:
        with self._writing():
            # It is written beside the entries, so that one left by a killed build is evicted.
            (folder := self._folder / "partial").mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as private:
                partial = Path(private, "entry")
                with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
                    file.writestr("facts", json.dumps({**facts, "key": key}))
                    file.writestr("object", data)
                # Eviction by another build may remove the folders at any moment.
                with self._ledger() as ledger, suppress(FileNotFoundError):
                    ledger["size"] += _size(partial.stat())
                    self._place(key).mkdir(parents=True, exist_ok=True)
                    partial.replace(self._place(key) / f"{variant[:32]}.zip")
                    if ledger["size"] > self._limit:
                        ledger["size"] = self._evict()

    def close(self) -> None:
        if self._counts:
            with self._writing(), self._ledger() as ledger:
                ledger.update(self._counts)

    def usage(self) -> Usage:
        found, ledger = _listed(self._folder / "entries"), self._read_ledger()
        size = sum(size for _, size, _ in found)
        return Usage(len(found), size, ledger["hits"], ledger["misses"])

    def clear(self) -> None:
        for work in self._home.glob("jit/*/cupola"):
            for each in work.glob("*/lock"):
                with FileLock(each):
                    for folder in filter(Path.is_dir, each.parent.iterdir()):
                        shutil.rmtree(folder)
        if self._folder.is_dir():
            with self._ledger() as ledger:
                for name in ("entries", "partial"):
                    with suppress(FileNotFoundError):
                        shutil.rmtree(self._folder / name)
                ledger.clear()

    def _place(self, key: str) -> Path:
        return self._folder / "entries" / key[:2] / key[2:40]

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            with self._lock:
                if self._writable:
                    reason = error.strerror or "it is locked"
                    self._say(
                        f"note: the cache in {self._home} can't be written ({reason}); "
                        "set CUPOLA_CACHE_DIR to another folder, or CUPOLA_CACHE=0"
                    )
                self._writable = False

    @contextmanager
    def _ledger(self) -> Iterator[Counter[str]]:
        """The running totals, which spare each build a walk through all the entries."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with self._lock, FileLock(self._folder / "lock", timeout=_LOCK_SECONDS):
            ledger = self._read_ledger()
            if "size" not in ledger:
                ledger["size"] = self.usage().size
            yield ledger
            (self._folder / "totals.json").write_text(json.dumps(ledger))

    def _read_ledger(self) -> Counter[str]:
        with suppress(OSError, ValueError, TypeError, AttributeError, OverflowError):
            totals = json.loads((self._folder / "totals.json").read_bytes())
            return Counter({name: int(number) for name, number in totals.items()})
        return Counter()

    def _evict(self) -> int:
        """Removes what was used longest ago, and returns the size that is left."""
        found = sorted(_listed(self._folder / "entries") + _listed(self._folder / "partial"))
        left = sum(size for _, size, _ in found)
        for _, size, path in found:
            if left <= self._limit * _KEPT_AFTER_EVICTION:
                break
            left -= size
            with suppress(OSError):
                path.unlink()
                path.parent.rmdir()
        return left


def _listed(folder: Path) -> list[tuple[int, int, Path]]:
    """Each file below it, with the time of its last use and its size."""
    found = []
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with suppress(OSError):
                stat = path.stat()
                found.append((stat.st_mtime_ns, _size(stat), path))
    return found


def _size(stat: os.stat_result) -> int:
    """On the disk, with its folder."""
    return (-(-stat.st_size // 4096) + 1) * 4096
