"""Keeps the cache's entries in ccache too, whose remote storage shares them with a team.

Left to judge for itself, ccache misses a new shadowing header, and for nvcc all but the first
arch's headers; nor could it take a lean nvcc compile. So the file that it "compiles" holds Cupola's
key, and the "object" is Cupola's entry, with the list of all that went into it.
"""

from __future__ import annotations

import io
import os
import re
import threading
import zipfile
from collections.abc import Callable, Iterator
from typing import Any

from cupola.cache.storage import FORMAT, Entry, read_entry, write_entry
from cupola.process.forks import temporary_folder
from cupola.process.processes import Processes
from cupola.remote.cluster import last_line
from cupola.remote.launchers import Installed

_COMPILER = "#!/bin/sh\nexec cp entry object.o\n"
_MISSED = b"?"
# ccache can't list, so the entries of one key are numbered, and read until one is missing.
_ENTRIES_PER_KEY = 8
_OVERRIDES = {
    "CCACHE_COMPILER": "",
    "CCACHE_COMPILERCHECK": "none",
    "CCACHE_COMPILERTYPE": "other",
    "CCACHE_PREFIX": "",
    "CCACHE_STATSLOG": "counts",
}
# These would enter ccache's key, and differ between the machines of a team.
_LEFT_OUT = re.compile(r"LANG|LC_\w+|\w*_INCLUDE_PATH|CPATH|GCC_COLORS|SOURCE_DATE_EPOCH")
_PATHS = ("CCACHE_DIR", "CCACHE_CONFIGPATH", "CCACHE_TEMPDIR", "CCACHE_LOGFILE")
_REMOTE_FAILURE = re.compile(r"remote_storage_(?:error|timeout)")


class CcacheStorage:
    """Implements `Storage` by running ccache."""

    def __init__(
        self, program: Installed, processes: Processes, say: Callable[[str], None]
    ) -> None:
        self._say = say
        self._lock = threading.Lock()
        self._program = program.path
        self._processes = processes
        self._compiler = processes.scratch / "cupola-entry"
        self._compiler.write_text(_COMPILER)
        self._compiler.chmod(0o700)
        inherited = processes.environ.items()
        self._environ = {name: it for name, it in inherited if not _LEFT_OUT.fullmatch(name)}
        self._environ |= _OVERRIDES
        # ccache runs in a folder of its own each time.
        for name in filter(self._environ.get, _PATHS):
            self._environ[name] = os.path.abspath(self._environ[name])
        self._first_missing: dict[str, int] = {}
        self._has_remote = self._works = True

    def entries(self, key: str) -> Iterator[Entry]:
        for number in range(_ENTRIES_PER_KEY):
            entry = read_entry(io.BytesIO(self._call(key, number, _MISSED, "READONLY")))
            if not entry:
                self._first_missing[key] = number
                return
            yield entry

    def add(self, key: str, variant: str, facts: dict[str, Any], data: bytes) -> None:
        file = io.BytesIO()
        write_entry(file, Entry(facts, data), zipfile.ZIP_STORED)
        number = self._first_missing.pop(key, int(variant, 16) % _ENTRIES_PER_KEY)
        self._call(key, number, file.getvalue(), "RECACHE")

    def count_hit(self, entry: Entry) -> None:
        """ccache keeps its own counts."""

    def count_miss(self) -> None:
        pass

    def _call(self, key: str, number: int, entry: bytes, mode: str) -> bytes:
        """Returns what ccache has under that name, or else `entry`."""
        if not self._works:
            return b""
        environ = {name: it for name, it in self._environ.items() if name != f"CCACHE_NO{mode}"}
        environ[f"CCACHE_{mode}"] = "1"
        if not self._has_remote:
            environ["CCACHE_REMOTE_STORAGE"] = ""
        argv = [self._program, str(self._compiler), "-c", "key.i", "-o", "object.o"]
        with temporary_folder(self._processes.scratch) as folder:
            (folder / "key.i").write_text(f"cupola {FORMAT} {key} {number}\n")
            (folder / "entry").write_bytes(entry)
            (folder / "counts").touch()
            with self._processes.start_with(argv, environ, folder) as process:
                output = process.communicate()[0].decode(errors="replace")
            self._note_failures(process.returncode, output, (folder / "counts").read_text())
            return b"" if process.returncode else (folder / "object.o").read_bytes()

    def _note_failures(self, status: int, output: str, counts: str) -> None:
        with self._lock:
            if status and self._works and not self._processes.stopped:
                self._works = False
                self._say(f"note: ccache is not used ({last_line(output)})")
            elif self._has_remote and _REMOTE_FAILURE.search(counts):
                # One that hangs would cost each file its whole timeout.
                self._has_remote = False
                self._say(
                    "note: ccache can't use its remote storage, so this machine does the work"
                )
