"""Tells from dates alone that nothing which a build looked at has changed.

Anything else, even a mere touch, leads to the engine, which judges by content.
"""

from __future__ import annotations

import glob
import hashlib
import marshal
import os
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from cupola.model.settings import COMPILERS_VARIABLES

_STEERS_A_BUILD = re.compile(
    r"CUPOLA_.*|CUDA.*|CUDNN.*|NVCC.*|NVIDIA.*|TORCH_CUDA.*|CC|CXX|AR|.*FLAGS"
    r"|PATH|PYTHONPATH|CONDA_PREFIX"
)
_Signature = tuple[int, int, int, int] | None


def surroundings(environ: Mapping[str, str]) -> list[object]:
    """What the probes go by, beyond files. A machine gets other GPUs only by a restart."""
    boot = Path("/proc/sys/kernel/random/boot_id")
    return [
        sorted(
            item
            for item in environ.items()
            if _STEERS_A_BUILD.fullmatch(item[0]) or item[0] in COMPILERS_VARIABLES
        ),
        sys.prefix,
        os.uname().nodename,
        boot.read_text() if boot.exists() else "",
        sorted(glob.glob("/dev/nvidia[0-9]*")),
    ]


def write_stamp(stamp: Path, module: Path, paths: Iterable[str], since: int) -> None:
    """Writes none if something changed after `since`, when the build may have missed it."""
    watched = sorted(paths)
    signatures = list(map(_signature, watched))
    if all(each is None or each[3] < since for each in signatures):
        data = marshal.dumps((str(module), _signature(str(module)), watched, signatures))
        stamp.parent.mkdir(exist_ok=True)
        stamp.write_bytes(hashlib.sha256(data).digest() + data)


def stamped_module(stamp: Path) -> Path | None:
    with suppress(OSError):
        whole = stamp.read_bytes()
        if hashlib.sha256(whole[32:]).digest() == whole[:32]:
            module, own, watched, signatures = marshal.loads(whole[32:])
            if _signature(module) == own and list(map(_signature, watched)) == signatures:
                return Path(module)
    return None


def _signature(path: str) -> _Signature:
    try:
        stat = os.stat(path)
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
