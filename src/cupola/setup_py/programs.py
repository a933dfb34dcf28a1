"""Repairs the commands that a script runs by itself."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Callable
from functools import cache
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any

from cupola.model.arch import parse_archs
from cupola.model.settings import variable
from cupola.model.toolchain import Cuda
from cupola.setup_py.fetching import PACKAGES, search_paths, supply
from cupola.setup_py.handlers import would_stop
from cupola.setup_py.script import Script

_FETCHED = ("cmake", "ninja")
_ASKS_FOR_COMMIT = re.compile(r"git rev-parse (?:--short\S* |--verify )*HEAD")
# -gencode arch=compute_60,code=sm_60 or -arch=sm_52, with the space before it.
_ARCH_FLAG = re.compile(
    r"""(?x) \ '? (?: -gencode | --generate-code | -arch | --gpu-architecture | -code | --gpu-code )
    [=\ ] ['"]? (?: arch= )? (?: compute | sm ) _ (?P<number> \d+ ) [^\s;&|]*"""
)


def system(script: Script, run: Callable[[object], int], command: object) -> int:
    return run(_with_current_archs(script, command) if isinstance(command, str) else command)


def popen(
    script: Script, start: Callable[..., None], process: object, args: Any, *more: Any, **kw: Any
) -> None:
    is_list = isinstance(args, list | tuple)
    text = shlex.join(map(str, args)) if is_list else str(args)
    program = text.partition(" ")[0]
    if program in _FETCHED and not shutil.which(program) and would_stop(script, FileNotFoundError):
        folder = supply(script, PACKAGES[program])
        if kw.get("env"):
            kw["env"] = {**kw["env"], **search_paths(folder, kw["env"])}
    # A script that takes nvcc's errors for itself may only be asking which archs there are.
    if kw.get("stderr") is None and (repaired := _with_current_archs(script, text)) != text:
        args = shlex.split(repaired) if is_list else repaired
    start(process, args, *more, **kw)


def check_output(script: Script, run: Callable[..., object], args: Any, **kw: Any) -> object:
    """Many scripts put their commit into their version, and an archive of the project has none."""
    try:
        return run(args, **kw)
    except (CalledProcessError, FileNotFoundError) as error:
        text = " ".join(map(str, args)) if isinstance(args, list | tuple) else str(args)
        if not (_ASKS_FOR_COMMIT.fullmatch(text) and would_stop(script, type(error))):
            raise
    script.note("git does not know the project's commit, so it is all zeros")
    commit = "0" * (7 if "--short" in text else 40) + "\n"
    is_text = any(map(kw.get, ("text", "universal_newlines", "encoding", "errors")))
    return commit if is_text else commit.encode()


def _with_current_archs(script: Script, command: str) -> str:
    """Puts the named archs in the place of those that the command's nvcc has dropped."""
    nvcc = next((word for word in command.split() if os.path.basename(word) == "nvcc"), None)
    if not (nvcc and _ARCH_FLAG.search(command) and (cuda := _toolkit(nvcc))):
        return command
    oldest = min(int(each) for each in cuda.archs if each.isdigit())
    dropped = [each for each in _ARCH_FLAG.finditer(command) if int(each["number"]) < oldest]
    if not dropped:
        return command
    script.note(f"left the archs that CUDA {cuda.release} has dropped out of a command for nvcc")
    kept = _ARCH_FLAG.sub(lambda flag: flag[0] if int(flag["number"]) >= oldest else "", command)
    named = variable(os.environ, "CUPOLA_ARCHS", "TORCH_CUDA_ARCH_LIST")
    archs = parse_archs(named.value).archs if named else ()
    added = "".join(
        f" -gencode=arch={arch.virtual},code={code}"
        for arch in archs
        if arch.name in cuda.archs
        for code in arch.codes
    )
    return kept[: dropped[0].start()] + added + kept[dropped[0].start() :]


@cache
def _toolkit(nvcc: str) -> Cuda | None:
    from cupola.probe.nvcc import describe_toolkit

    found = shutil.which(os.path.expandvars(nvcc))
    return describe_toolkit(Path(found), "the script", os.environ, None) if found else None
