"""Keeps a build's processes together on Windows, so that they end when it does.

Each command has a job object, whose processes the system ends once its handle is closed, as it is
when the build is killed.
"""

from __future__ import annotations

import ctypes
import shutil
import struct
import subprocess
import sys
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

assert sys.platform == "win32"

_CREATE_SUSPENDED = 0x4
_KILL_ON_CLOSE = 0x2000
# The classes and the 64-bit layouts of JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, for the user's and
# the kernel's time, and of JOBOBJECT_EXTENDED_LIMIT_INFORMATION, for the flags and the peak.
_ACCOUNTS = 1, struct.Struct("qq32x")
_LIMITS = 9, struct.Struct("16xI108xQ8x")
_TICKS_A_SECOND = 10_000_000

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = ctypes.c_void_p


class Group:
    def __init__(self, scratch: Path, environ: Mapping[str, str]) -> None:
        self._scratch = scratch
        self._jobs: dict[subprocess.Popen[bytes], ctypes.c_void_p] = {}

    def start(
        self, argv: Sequence[str], env: Mapping[str, str], **options: Any
    ) -> subprocess.Popen[bytes]:
        # Windows would look on this process's own PATH, which lacks Visual Studio's folders.
        program = shutil.which(argv[0], path=env.get("PATH")) or argv[0]
        # MSVC's tools would share a server with other builds, and it would end with this job.
        env = {**env, "_MSPDBSRV_ENDPOINT_": uuid.uuid4().hex}
        # Until it is in the job, it must not start children of its own.
        process = subprocess.Popen(
            [program, *argv[1:]], env=env, creationflags=_CREATE_SUSPENDED, **options
        )
        handle = ctypes.c_void_p(vars(process)["_handle"])
        self._jobs[process] = job = ctypes.c_void_p(_kernel.CreateJobObjectW(None, None))
        kind, layout = _LIMITS
        if not (
            _kernel.SetInformationJobObject(job, kind, layout.pack(_KILL_ON_CLOSE, 0), layout.size)
            and _kernel.AssignProcessToJobObject(job, handle)
        ):
            error = ctypes.WinError(ctypes.get_last_error())
            process.kill()
            raise error
        ctypes.windll.ntdll.NtResumeProcess(handle)
        return process

    def wait(self, process: subprocess.Popen[bytes]) -> tuple[float, float]:
        """Returns the CPU seconds of it and its children, and the bytes of the largest."""
        process.wait()
        if (job := self._jobs.pop(process, None)) is None:
            return 0, 0
        ticks, (_, peak) = _query(job, *_ACCOUNTS), _query(job, *_LIMITS)
        _kernel.CloseHandle(job)
        return sum(ticks) / _TICKS_A_SECOND, peak

    def end(self) -> None:
        for process in list(self._jobs):
            if job := self._jobs.pop(process, None):
                _kernel.CloseHandle(job)
                process.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)


def _query(job: ctypes.c_void_p, kind: int, layout: struct.Struct) -> tuple[int, ...]:
    answer = ctypes.create_string_buffer(layout.size)
    _kernel.QueryInformationJobObject(job, kind, answer, layout.size, None)
    return layout.unpack(answer)
