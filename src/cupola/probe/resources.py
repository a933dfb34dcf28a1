"""The cores and the memory that this process may use, inside a container too."""

from __future__ import annotations

import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_FILES = {
    # The limit, what is used, and how the statistics' names start.
    2: ("memory.max", "memory.current", ""),
    1: ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def cores(system: Path = Path("/")) -> int:
    if sys.platform != "linux":
        return os.cpu_count() or 1
    counts = [len(os.sched_getaffinity(0))]
    for folder, version in _groups(system, "cpu"):
        names = ["cpu.max"] if version == 2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        with suppress(OSError, ValueError):
            quota, period = (int(word) for each in names for word in _text(folder / each).split())
            counts += [math.ceil(quota / period)] * (quota > 0)
    return min(counts)


def available_memory(system: Path = Path("/")) -> float:
    """Bytes that can be taken without swapping, and without passing a control group's limit."""
    if sys.platform != "linux":
        import psutil

        return float(psutil.virtual_memory().available)
    amounts = [math.inf]
    with suppress(OSError, ValueError):
        amounts.append(_field(system / "proc/meminfo", "MemAvailable") * 1024)
    for folder, version in _groups(system, "memory"):
        limit, used, start = _FILES[version]
        with suppress(OSError, ValueError):
            free = int(_text(folder / limit)) - int(_text(folder / used))
            # The kernel gives up its copies of files, which fill any container after an install.
            names = (f"{start}{each}_file" for each in ("active", "inactive"))
            amounts.append(free + sum(_field(folder / "memory.stat", each) for each in names))
    return min(amounts)


def _groups(system: Path, controller: str) -> Iterator[tuple[Path, int]]:
    """This process's control group and those above it. A container sees only the topmost."""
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
