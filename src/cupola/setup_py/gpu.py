"""Shows the script a GPU of each named arch, where there is a toolkit but no GPU.

Only the project's build code gets these answers. Torch, other packages, just-in-time builds and
child processes get the true ones, since they would go on to use the GPU.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, wraps
from types import FrameType, ModuleType
from typing import Any

from cupola.model.arch import OTHER_NUMBER, ArchSet, parse_archs
from cupola.model.settings import Variable, variable
from cupola.model.toolchain import Cuda, Torch
from cupola.setup_py.imports import after_import
from cupola.setup_py.script import Script, module_of

# Torch derives its other answers, such as `get_device_capability`, from these.
_ANSWERED = ("is_available", "device_count", "current_device", "get_device_properties")
_IGNORED = ("init", "set_device", "synchronize")
# These modules ask on behalf of their caller.
_GO_BETWEENS = ("torch.cuda", "torch.accelerator", "torch.utils.cpp_extension")
_TEST_RUNNERS = ("unittest", "_pytest")


@dataclass(frozen=True)
class _Device:
    """Has the attributes of torch's device properties. The sizes are ones that any GPU meets."""

    arch: str
    major: int
    minor: int
    warp_size: int = 32
    total_memory: int = 4 << 30
    multi_processor_count: int = 1
    max_threads_per_multi_processor: int = 1024
    shared_memory_per_block: int = 48 << 10
    is_integrated: int = 0
    is_multi_gpu_board: int = 0

    @property
    def name(self) -> str:
        return f"AMD {self.arch}" if self.arch.startswith("gfx") else f"NVIDIA {self.arch}"

    @property
    def gcnArchName(self) -> str:
        return self.arch


class _Gpus:
    def __init__(self, script: Script, cuda: ModuleType) -> None:
        self._script = script
        self._cuda = cuda
        self._has_real_gpu = cuda.is_available
        self._looked_at: set[int] = set()

    def replace_functions(self) -> None:
        for name in _ANSWERED:
            self._replace(name, getattr(self, name))
        for name in _IGNORED:
            self._replace(name, lambda *_, **__: None)

    def is_available(self) -> bool:
        return True

    def device_count(self) -> int:
        return len(self._devices)

    def current_device(self) -> int:
        return 0

    def get_device_properties(self, device: object = None) -> _Device:
        named, devices = self._named, self._devices
        # The device may be given as 1, "cuda:1" or a `torch.device`.
        index = int("".join(re.findall(r"-?\d+", str(device))) or 0)
        if not 0 <= index < len(devices):
            raise AssertionError("Invalid device id")
        self._looked_at.add(index)
        if named and named.name != "CUPOLA_ARCHS":
            # Flags for only some of the GPUs would drop the other named archs from the build.
            is_partial = len(self._looked_at) < len(devices)
            os.environ["CUPOLA_ARCHS"] = named.value if is_partial else ""
        return devices[index]

    def _replace(self, name: str, mock: Callable[..., object]) -> None:
        real = getattr(self._cuda, name)

        @wraps(real)
        def answer(*args: Any, **kwargs: Any) -> object:
            if not (self._is_asked_by_build_code() and (named := self._named) and self._devices):
                return real(*args, **kwargs)
            archs = " ".join(each.arch for each in self._devices)
            self._script.note(
                f"no GPU is visible, so the script sees one of each arch in {named.name} ({archs})"
            )
            return mock(*args, **kwargs)

        setattr(self._cuda, name, answer)

    def _is_asked_by_build_code(self) -> bool:
        frames = self._script.frames()
        askers = [each for each in frames if not module_of(each).startswith(_GO_BETWEENS)]
        is_projects = bool(askers) and self._script.is_in_project(askers[0])
        return is_projects and not any(map(_is_run_time_code, askers))

    @cached_property
    def _named(self) -> Variable | None:
        is_amd = sys.modules["torch"].version.hip
        return variable(
            os.environ, "CUPOLA_ARCHS", "PYTORCH_ROCM_ARCH" if is_amd else "TORCH_CUDA_ARCH_LIST"
        )

    @cached_property
    def _devices(self) -> list[_Device]:
        # Importing this changes PATH, which a script that asks for no GPU must not notice.
        from cupola.cpp_extension import _environment, _torch

        torch, named = _torch.installed(), self._named
        if not (torch and named) or self._has_real_gpu():
            return []
        if torch.hip and _environment.rocm_if_sound():
            return _amd_devices(named, torch)
        if torch.cuda and (cuda := _environment.toolkit_if_sound()):
            return _nvidia_devices(named, torch, cuda)
        return []


def _is_run_time_code(frame: FrameType) -> bool:
    """Recognizes tests, and the import of a package that the script only wants a version from."""
    package = str(frame.f_globals.get("__package__") or "")
    is_import = frame.f_code.co_name == "<module>" and bool(package)
    is_build_code = re.search("build|setup", package)
    return package.startswith(_TEST_RUNNERS) or (is_import and not is_build_code)


def _nvidia_devices(named: Variable, torch: Torch, cuda: Cuda) -> list[_Device]:
    """The oldest comes first, since code that a script chooses for it compiles for the others."""
    asked = parse_archs(named.value, dict(torch.builder.named_archs))
    offered = {int(each) for each in cuda.archs if each.isdigit()}
    members = {
        ArchSet.NATIVE: set(),
        ArchSet.TORCH: {each.number for each in torch.archs},
        ArchSet.ALL: offered,
        ArchSet.ALL_MAJOR: {min(offered), *(each for each in offered if each % 10 == 0)},
    }
    numbers = {each.number for each in asked.archs}.union(*(members[each] for each in asked.sets))
    renamed = {each if each in offered else OTHER_NUMBER.get(each, each) for each in numbers}
    # If the toolkit has none of them, the build goes on to say so.
    usable = sorted(renamed & offered or numbers)
    return [_Device(f"{each // 10}.{each % 10}", each // 10, each % 10) for each in usable]


def _amd_devices(named: Variable, torch: Torch) -> list[_Device]:
    asked = parse_archs(named.value)
    devices = []
    for arch in (*asked.amd, *(torch.amd_archs if ArchSet.TORCH in asked.sets else ())):
        # gfx90a is 9.0, gfx942 is 9.4 and gfx1100 is 11.0.
        if found := re.match(r"gfx(\d+)(\d)[0-9a-f]\b", arch):
            major, minor = map(int, found.groups())
            devices.append(_Device(arch, major, minor, warp_size=64 if major < 10 else 32))
    return devices


def install(script: Script) -> None:
    after_import("torch.cuda", lambda cuda: _Gpus(script, cuda).replace_functions())
