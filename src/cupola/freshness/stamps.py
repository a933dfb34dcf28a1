"""Tells from dates alone that nothing which a build looked at has changed.

Anything else, even a mere touch, leads to the engine, which judges by content. This module is on
the path of every idle build and unchanged load, so it imports little.
"""

from __future__ import annotations

import marshal
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cupola.files.digests import bytes_digest

if TYPE_CHECKING:
    from cupola.freshness.files import Files

MIRROR = "cupola-path-"
"""Starts the name of a temporary folder that holds a shim for a folder of PATH."""
# A shell changes these from one command to the next, and each build has its own temporary folder.
SHELL_VARIABLES = ("_", "OLDPWD", "PWD", "SHLVL")
_TRANSIENT_VARIABLES = (*SHELL_VARIABLES, "TMPDIR", "TMP", "TEMP")
_Signature = tuple[int, int, int, int] | None


def machine() -> list[object]:
    """Returns what the probes go by, beyond files and variables. Other GPUs need a restart."""
    if sys.platform == "win32":
        return [sys.prefix]
    boot = Path("/proc/sys/kernel/random/boot_id")
    return [
        sys.prefix,
        os.uname().nodename,
        boot.read_text() if boot.exists() else "",
        sorted(name for name in os.listdir("/dev") if name.startswith(("nvidia", "kfd"))),
    ]


def lasting_path(environ: Mapping[str, str] = os.environ) -> list[str]:
    """Returns the folders of PATH, with the originals in place of this process's shims."""
    parts = (each.partition(f"/{MIRROR}") for each in environ.get("PATH", "").split(os.pathsep))
    return [f"/{rest.partition('/')[2]}" if found else whole for whole, found, rest in parts]


def lasting_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables, less those that differ between two runs of the same command."""
    kept = {
        name: value
        for name, value in environ.items()
        if name not in _TRANSIENT_VARIABLES and not name.startswith("_CUPOLA_")
    }
    return kept | {"PATH": os.pathsep.join(lasting_path(environ))}


def probed_places() -> Iterator[str]:
    """Yields the folders where another tool or package could appear, and Cupola's own files."""
    from cupola.probe.fetched import fetched_folder

    yield from filter(os.path.isabs, lasting_path())
    yield from (each for each in sys.path if each.endswith("-packages"))
    yield from ("/opt", "/usr/local", "/usr/local/cuda")
    if fetched := fetched_folder(os.environ):
        yield str(fetched)
    yield from map(str, Path(__file__).parents[1].rglob("*.py"))


def file_time(folder: Path) -> int:
    """Returns the time now by the file system's clock, which is the one that dates an edit."""
    (folder / ".cupola-clock").write_text(".")
    return (folder / ".cupola-clock").stat().st_ctime_ns


def stamp_build(
    stamp: Path,
    value: Any,
    files: Files,
    *,
    since: int,
    build_dir: Path,
    outputs: Iterable[str],
    more_inputs: Iterable[str] = (),
    is_dir_shared: bool = False,
) -> None:
    """Stores `value`, which `stamped` returns until an input or an output changes.

    No stamp is written if an input changed after `since`, as the build may have missed that.
    Whatever the build read inside `build_dir` is its own output, and may be newer. Those files
    are not watched if `is_dir_shared`, because other builds rewrite them.
    """
    from cupola.freshness.path_changes import rerouted

    # On Windows, an edit that keeps a file's size and date leaves no trace in what `stat` gives.
    if sys.platform == "win32" or files.saw_volatile:
        return
    read = {*files.seen, *more_inputs, *probed_places()} - {str(build_dir)}
    own = {path for path in read if path.startswith(f"{build_dir}/")}
    inputs = {path: _signature(path) for path in read - own}
    is_unchanged = all(
        each[3] < since if each else path not in files.present for path, each in inputs.items()
    )
    if is_unchanged and not rerouted(inputs, since, {}):
        made = outputs if is_dir_shared else {*outputs, *own}
        data = marshal.dumps((value, {path: _signature(path) for path in made} | inputs))
        stamp.parent.mkdir(exist_ok=True)
        stamp.write_bytes(bytes.fromhex(bytes_digest(data)) + data)


def stamped(stamp: Path) -> Any:
    """Returns the stamp's value, or None if it is absent, damaged or out of date."""
    with suppress(OSError, ValueError):
        whole = stamp.read_bytes()
        if bytes_digest(whole[32:]) == whole[:32].hex():
            value, signatures = marshal.loads(whole[32:])
            if all(_signature(path) == known for path, known in signatures.items()):
                return value
    return None


def _signature(path: str) -> _Signature:
    try:
        stat = os.stat(path)
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
