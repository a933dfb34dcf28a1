"""Modules that were built ahead of time, and that load with no compiler and no writing."""

from __future__ import annotations

import hashlib
import inspect
import json
import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from cupola.jit.request import Request, python_abi, summary
from cupola.model.arch import parse_archs
from cupola.model.settings import Gpu, Settings, variable

if TYPE_CHECKING:
    from cupola.model.steps import Plan

WRITING_VARIABLE = "_CUPOLA_PREBUILD"
FOLDER_NAME = "cupola_prebuilt"
_FLAG_VARIABLES = """CFLAGS CXXFLAGS CPPFLAGS CUDAFLAGS HIPFLAGS LDFLAGS NVCC_PREPEND_FLAGS
    NVCC_APPEND_FLAGS""".split()  # noqa: SIM905
_FORMAT = 1
_MANIFEST = "manifest.json"


def find(request: Request, say: Callable[[str], None]) -> Path | None:
    homes = [each / request.name for each in _folders() if (each / request.name).is_dir()]
    for manifest in (each for home in homes for each in sorted(home.glob(f"*/{_MANIFEST}"))):
        with suppress(OSError, ValueError, LookupError, TypeError):
            facts = json.loads(manifest.read_bytes())
            module, bases = manifest.with_name(facts["file"]), _bases(request)
            if (
                (facts["format"], facts["key"]) == (_FORMAT, _key(request))
                and all(_digest(bases[n] / path) == known for n, path, known in facts["headers"])
                and all(_digest(Path(path)) in (known, "") for path, known in facts["others"])
                and _flag_variables().items() <= facts["variables"].items()
                and _has_archs(facts["archs"])
                and _digest(module) == facts["digest"]
            ):
                return module
    if homes:
        say(f"note: {homes[0]} was built from other sources, or for another Python, torch or arch")
    return None


def write(request: Request, module: Path, read: Iterable[str], plan: Plan, folder: Path) -> None:
    bases = _bases(request)
    words = " ".join(word for step in plan.steps for word in step.argv)
    files = [each for each in map(Path, read) if _is_users(each, bases, plan)]
    own = {each: _from_base(each, bases) for each in files}
    names = {path for path in own.values() if path}
    facts = {
        "format": _FORMAT,
        "key": _key(request),
        # Each name in every folder, since a new file in one could hide that in another.
        "headers": sorted(
            (number, name, _digest(base / name))
            for name in names
            for number, base in enumerate(bases)
        ),
        # These are outside the package, so they count only on a machine that has them.
        "others": sorted((str(each), _digest(each)) for each in files if not own[each]),
        "variables": _flag_variables(),
        "archs": sorted(
            set(re.findall(r"(?:code=\[?|offload-arch=)((?:sm_|compute_|gfx)[\w:+-]+)", words))
        ),
        "file": module.name,
        "digest": _digest(module),
    }
    place = (
        folder
        / request.name
        / summary([facts["key"], facts["headers"], facts["archs"], facts["variables"]])[:16]
    )
    place.mkdir(parents=True, exist_ok=True)
    # A process may have the old file loaded.
    (place / module.name).unlink(missing_ok=True)
    shutil.copy(module, place)
    (place / _MANIFEST).write_text(json.dumps(facts, indent=1))


def _folders() -> Iterator[Path]:
    """Those that the variable names, then any in the packages whose code is calling."""
    if given := variable(os.environ, "CUPOLA_PREBUILT"):
        yield from (Path(each).expanduser().absolute() for each in given.value.split(os.pathsep))
    frame, callers = inspect.currentframe(), {}
    while frame := frame and frame.f_back:
        if isinstance(file := frame.f_globals.get("__file__"), str):
            callers[file] = str(frame.f_globals.get("__package__") or "").count(".")
    ups = (up for file, n in callers.items() for up in Path(file).absolute().parents[: n + 1])
    yield from (each / FOLDER_NAME for each in dict.fromkeys(ups))


def _bases(request: Request) -> list[Path]:
    """The folders from which the module's own files are found, wherever they are installed."""
    return list(dict.fromkeys([*(each.parent for each in request.sources), *request.includes]))


def _key(request: Request) -> str:
    said = json.dumps(request.arguments, default=os.fspath)
    folders = [*map(str, _bases(request)), sysconfig.get_path("platlib")]
    for number, folder in sorted(enumerate(folders), key=lambda each: -len(each[1])):
        # A macro's value is part of the code, so only the folder of an option is made portable.
        spelt = re.escape(json.dumps(folder)[1:-1])
        said = re.sub(rf'("(?:-[IL]|-isystem)?){spelt}(?=[/"])', rf"\1<{number}>", said)
    sources = [(each.name, _digest(each)) for each in request.sources]
    python = python_abi()
    return summary([request.name, sources, request.texts, said, python, request.torch])


def _is_users(path: Path, bases: list[Path], plan: Plan) -> bool:
    """As against a file of the build, the system, a toolkit, Python or another package."""
    if not os.path.isfile(path) or path.is_relative_to(plan.build_folder.parent):
        return False
    if inside := _from_base(path, bases):
        return "site-packages" not in inside
    tools = (each.parents[1] for step in plan.steps for each in step.programs[:1])
    system = map(Path, ("/usr", "/lib", "/lib64", sys.base_prefix, sys.prefix))
    homes = (*system, Path(__file__).parent, *tools)
    return "site-packages" not in path.parts and not any(map(path.is_relative_to, homes))


def _from_base(path: Path, bases: list[Path]) -> str:
    """Its name from the nearest of them, which may go through `..`."""
    names = (str(path.relative_to(base)) for base in bases if path.is_relative_to(base))
    return min(names, key=len, default="")


def _flag_variables() -> dict[str, str]:
    found = filter(None, (variable(os.environ, name) for name in _FLAG_VARIABLES))
    return dict(found)


def _has_archs(built: list[str]) -> bool:
    for_amd = any(each.startswith("gfx") for each in built)
    torchs = "PYTORCH_ROCM_ARCH" if for_amd else "TORCH_CUDA_ARCH_LIST"
    asked = variable(os.environ, "CUPOLA_ARCHS", torchs)
    archs = parse_archs(asked.value if asked and built else "")
    if for_amd or Settings.from_variables(os.environ).gpu is Gpu.HIP:
        return all(each.startswith("gfx") for each in built) and set(archs.amd) <= set(built)
    return all(code in built for each in archs.archs for code in each.codes)


def _digest(path: Path) -> str:
    """Nothing, for a file that is not there."""
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""
