"""Finds the cores and memory that this process may use, also in a container or a SLURM job."""

from __future__ import annotations

import math
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

_FILES = {
    # The limits, what is used, and how the statistics' names start.
    2: (("memory.max", "memory.high"), "memory.current", ""),
    1: (("memory.limit_in_bytes",), "memory.usage_in_bytes", "total_"),
}
_MEGABYTES_IN = {"k": 2**-10, "": 1, "m": 1, "g": 2**10, "t": 2**20}


def cores(system: Path = Path("/"), environ: Mapping[str, str] = os.environ) -> int:
    if sys.platform != "linux":
        return os.cpu_count() or 1
    counts = [len(os.sched_getaffinity(0))]
    if allotted := _slurm_cores(environ):
        counts.append(allotted)
    for folder, version in _cgroups(system, "cpu"):
        names = ["cpu.max"] if version == 2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        with suppress(OSError, ValueError):
            quota, period = (int(word) for each in names for word in _text(folder / each).split())
            if quota > 0:
                counts.append(math.ceil(quota / period))
    return min(counts)


def available_memory(system: Path = Path("/"), environ: Mapping[str, str] = os.environ) -> float:
    """Returns the bytes that can be taken without swapping or passing a cgroup's or job's limit."""
    if sys.platform != "linux":
        import psutil

        return float(psutil.virtual_memory().available)
    amounts = [_slurm_memory(system, environ)]
    with suppress(OSError, ValueError):
        amounts.append(_field(system / "proc/meminfo", "MemAvailable") * 1024)
    for folder, version in _cgroups(system, "memory"):
        limits, used, start = _FILES[version]
        # Above `memory.high` nothing is killed, but every process is slowed to a crawl.
        for limit in limits:
            with suppress(OSError, ValueError):
                free = int(_text(folder / limit)) - int(_text(folder / used))
                amounts.append(free + _reclaimable(folder, start))
    # A budget of 0 or less still runs one process at a time.
    return max(min(amounts), 0)


def _reclaimable(group: Path, start: str) -> int:
    """Returns the size of the page cache, which fills any container but is given up on demand."""
    with suppress(OSError, ValueError):
        names = (f"{start}{each}_file" for each in ("active", "inactive"))
        return sum(_field(group / "memory.stat", each) for each in names)
    return 0


def _slurm_cores(environ: Mapping[str, str]) -> int:
    """Returns 0 outside a job. Not every cluster binds a job to the cores that it was given."""
    return _number(environ, "SLURM_CPUS_PER_TASK") or _number(environ, "SLURM_CPUS_ON_NODE")


def _slurm_memory(system: Path, environ: Mapping[str, str]) -> float:
    """Returns what the job has left, since some clusters use no cgroup. `--mem=0` is no limit."""
    for_cores = _megabytes(environ, "SLURM_MEM_PER_CPU") * (_slurm_cores(environ) or 1)
    limits = filter(None, (_megabytes(environ, "SLURM_MEM_PER_NODE"), for_cores))
    own = 0
    with suppress(OSError, ValueError):
        own = _field(system / "proc/self/status", "RssAnon") * 1024
    return min(limits, default=math.inf) * 2**20 - own


def _number(environ: Mapping[str, str], name: str) -> int:
    text = environ.get(name, "").strip()
    return int(text) if text.isdecimal() else 0


def _megabytes(environ: Mapping[str, str], name: str) -> float:
    """Reads a size. SLURM writes a plain number, and people add a unit, as for `--mem`."""
    found = re.fullmatch(r"(\d+)\s*([kmgt]?)b?", environ.get(name, "").strip().lower())
    return int(found[1]) * _MEGABYTES_IN[found[2]] if found else 0


def _cgroups(system: Path, controller: str) -> Iterator[tuple[Path, int]]:
    """Yields this process's cgroup and those above it. A container sees only the topmost."""
    with suppress(OSError):
        for line in _text(system / "proc/self/cgroup").splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                top = system / "sys/fs/cgroup" / (controller if controllers else "")
                own = Path(path.lstrip("/"))
                yield from ((top / each, 1 if controllers else 2) for each in (own, *own.parents))


def _field(path: Path, name: str) -> int:
    found = re.search(rf"(?m)^{name}:?\s+(\d+)", _text(path))
    return int(found[1] if found else "")


def _text(path: Path) -> str:
    return os.fsdecode(path.read_bytes())
