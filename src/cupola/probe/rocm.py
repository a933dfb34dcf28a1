"""Finds ROCm, and asks its hipcc how it calls clang.

hipcc pastes its arguments into a shell command, so the builds call that clang themselves.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cupola.model.arch import AMD_ARCH
from cupola.model.errors import CupolaError
from cupola.model.settings import variable
from cupola.model.toolchain import Compiler, Rocm
from cupola.probe.packages import package_folder
from cupola.probe.programs import ask, identity

_USUAL_PLACE = Path("/opt/rocm")
# Only the first has the headers of the libraries, such as hipBLAS.
_WHEELS = ("_rocm_sdk_devel", "_rocm_sdk_core")
_TOPOLOGY = Path("/sys/class/kfd/kfd/topology/nodes")
# Every ROCm knows this one. Without an arch, hipcc would look for a GPU.
_TRIAL = ("--offload-arch=gfx906", "-x", "hip", "-c", os.devnull, "-###")


class NoRocmError(CupolaError):
    """No ROCm is installed. A wrong or broken one raises a plain `CupolaError`."""


def find_rocm(environ: Mapping[str, str]) -> Rocm:
    hipcc, found_by = _find_hipcc(environ)
    # Even when it only lists its commands, clang leaves temporary folders behind.
    with tempfile.TemporaryDirectory() as scratch:
        asking = {**environ, "HIP_PLATFORM": "amd", "HIPCC_VERBOSE": "1", "TMPDIR": scratch}
        _, text = ask([hipcc, *_TRIAL], asking)
    said = re.search(r"(?m)^hipcc-cmd: (.*)", text)
    version = re.search(r"clang version ([\d.]+)", text)
    if not (said and version):
        raise CupolaError(
            f"{hipcc}, from {found_by}, does not work",
            evidence=text.strip().splitlines()[-3:],
            fix="install ROCm's HIP development package, or set ROCM_PATH to another ROCm",
        )
    program, *words = shlex.split(said[1])
    flags = [each for each in words if each not in _TRIAL and not re.match(r"-std=|-O\d", each)]
    # Its passes are clang, lld and a bundler, which read the device libraries.
    named = map(Path, re.findall(r'(?m)(?:^ |-bitcode" )"(/[^"]+)"', text))
    programs = tuple(dict.fromkeys([Path(program), *named]))
    folders = re.findall(r'"-(?:internal-(?:externc-)?isystem|idirafter)" "([^"]+)"', text)
    root = hipcc.resolve().parent.parent
    _, known = ask([program, "--target=amdgcn", "--print-supported-cpus"], environ)
    archs = frozenset(re.findall(rf"\b{AMD_ARCH}\b", known))
    return Rocm(
        root=root,
        release=_release(root),
        found_by=found_by,
        archs=archs,
        compiler=Compiler(
            command=(program, *flags),
            program=Path(program),
            family="clang",
            version=version[1],
            includes=tuple(Path(os.path.normpath(each)) for each in dict.fromkeys(folders)),
            identity=identity(programs),
            programs=programs,
        ),
        gpus=visible_gpus(environ),
        equipped_archs=archs & _archs_with_libraries(programs),
    )


def folders_of(rocm: Rocm, name: str) -> tuple[Path, ...]:
    """Returns its `include` or `lib`, unless that is the system's, which is searched anyway."""
    own = () if rocm.root == Path("/usr") else (rocm.root / name,)
    # Later releases keep hipCUB and rocThrust apart.
    return (*own, *filter(Path.is_dir, [rocm.root / name / "hipccl"]))


class _Gpu(NamedTuple):
    arch: str
    uuid: str


def visible_gpus(environ: Mapping[str, str], nodes: Path = _TOPOLOGY) -> tuple[str, ...]:
    """ROCm's runtime filters the driver's GPUs, and HIP then numbers and filters what is left."""
    gpus = _installed_gpus(nodes)
    for names in (["ROCR_VISIBLE_DEVICES"], ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"]):
        if chosen := variable(environ, *names):
            gpus = _selected(gpus, chosen.value)
    return tuple(sorted({gpu.arch for gpu in gpus}))


def _installed_gpus(nodes: Path) -> list[_Gpu]:
    """Lists the GPUs in the driver's order. The driver gives gfx90a as 90010, and a CPU as 0."""
    gpus = []
    for path in sorted(nodes.glob("[0-9]*/properties"), key=lambda each: int(each.parent.name)):
        # In a container, the GPUs of other containers can't be read, and have no index.
        with suppress(OSError):
            values = dict(re.findall(r"(\w+) (\d+)", path.read_text()))
            if number := int(values.get("gfx_target_version", 0)):
                arch = f"gfx{number // 10000}{number // 100 % 100:x}{number % 100:x}"
                gpus.append(_Gpu(arch, f"gpu-{int(values.get('unique_id', 0)):016x}"))
    return gpus


def _selected(gpus: Sequence[_Gpu], listed: str) -> list[_Gpu]:
    """Selects GPUs by index or UUID, up to the first word that names none, such as -1."""
    selected: list[_Gpu] = []
    for word in listed.lower().replace(" ", "").split(","):
        named = [
            gpu
            for index, gpu in enumerate(gpus)
            if word == str(index) or (word.startswith("gpu-") and gpu.uuid.startswith(word))
        ]
        if not named:
            break
        selected.append(named[0])
    return selected


def _archs_with_libraries(read: Iterable[Path]) -> set[str]:
    """Returns the archs that have a device library beside the one that the trial compile read."""
    prefix = "oclc_isa_version_"
    folders = {each.parent for each in read if each.name.startswith(prefix)}
    names = (each.stem for folder in folders for each in folder.glob(f"{prefix}*.bc"))
    return {"gfx" + name.removeprefix(prefix).replace("_", "-") for name in names}


def _find_hipcc(environ: Mapping[str, str]) -> tuple[Path, str]:
    if named := variable(environ, "ROCM_HOME", "ROCM_PATH", "HIP_PATH"):
        place = Path(os.path.expanduser(named.value)).absolute()
        for path in (place / "bin/hipcc", place / "hipcc", place):
            if path.name == "hipcc" and path.is_file():
                return path, named.name
        raise CupolaError(
            f"{named.name} is {named.value!r}, which names no folder with a bin/hipcc",
            fix=f"set {named.name} to ROCm's folder, or unset it",
        )
    # A torch from AMD's wheels was built with the ROCm that they bring.
    for wheel in map(package_folder, _WHEELS):
        if wheel and (path := wheel / "bin/hipcc").is_file():
            return path, "AMD's wheels"
    if on_path := shutil.which("hipcc", path=environ.get("PATH")):
        return Path(on_path), "PATH"
    if (_USUAL_PLACE / "bin/hipcc").is_file():
        return _USUAL_PLACE / "bin/hipcc", "its usual place"
    raise NoRocmError(
        "this build is for AMD's GPUs, but ROCm was not found",
        evidence=[
            "ROCM_HOME, ROCM_PATH and HIP_PATH are not set",
            f"looked for hipcc on PATH and in {_USUAL_PLACE}",
        ],
        fix="install ROCm (apt install hipcc), or set ROCM_PATH to it",
    )


def _release(root: Path) -> str:
    header = root / "include/hip/hip_version.h"
    text = header.read_text("latin-1") if header.is_file() else ""
    return ".".join(re.findall(r"#define HIP_VERSION_M(?:AJ|IN)OR (\d+)", text)) or "0"
