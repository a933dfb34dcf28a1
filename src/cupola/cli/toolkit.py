"""`cupola toolkit` fetches the CUDA toolkit and the g++ that builds lack."""

import re
import sys
from argparse import Namespace
from contextlib import suppress
from functools import partial

from cupola.model.errors import CupolaError
from cupola.model.settings import Gpu, gpu_setting, variable
from cupola.model.toolchain import Cuda, Torch
from cupola.probe.cuda import FETCHED, find_cuda
from cupola.probe.fetched import toolkit_root
from cupola.probe.nvcc import NVCC, describe_toolkit
from cupola.probe.toolchain import suitable_cuda_host, suitable_cxx
from cupola.probe.torch import find_torch_for_backend
from cupola.toolkit.choosing import gxx_for, toolkit_for
from cupola.toolkit.fetching import fetch
from cupola.toolkit.tools import Toolkit

_say = partial(print, flush=True)


def main(arguments: Namespace, environ: dict[str, str]) -> int:
    named = variable(environ, "CUPOLA_TOOLKIT_CHANNEL")
    channel = (arguments.channel or "").strip() or (named.value if named else "conda-forge")
    torch, cuda = find_torch_for_backend(environ), None
    # nvcc can't be asked which compilers it accepts until there is one.
    if gxx := gxx_for(torch, None, environ):
        fetch(gxx, channel, environ, _say)
    if reason := _why_no_cuda(arguments.cuda, torch, environ):
        _say(f"CUDA  none, since {reason}")
    else:
        chosen = toolkit_for(torch, _version(arguments.cuda), environ, arguments.libraries)
        if isinstance(chosen, Toolkit):
            root = toolkit_root(fetch(chosen, channel, environ, _say))
            cuda = describe_toolkit(root / "bin" / NVCC, FETCHED, environ, torch)
        else:
            cuda = chosen
    if cuda:
        _show_toolkit(cuda, torch, environ)
        if gxx := gxx_for(torch, cuda, environ):
            fetch(gxx, channel, environ, _say)
    compilers = [suitable_cxx(environ, torch, lambda _: None)]
    compilers += [suitable_cuda_host(environ, cuda, torch, lambda _: None)] if cuda else []
    for each in {each.program: each for each in compilers}.values():
        _say(f"C++   {each.family} {each.release}  {each.program}")
    return 0


def _why_no_cuda(asked: str | None, torch: Torch | None, environ: dict[str, str]) -> str:
    if asked is not None and asked.strip().lower() in ("none", "cpu"):
        return "none was asked for"
    if sys.platform == "darwin":
        return "macOS has none"
    if asked is not None:
        return ""
    if (gpu := gpu_setting(environ)) in (Gpu.NONE, Gpu.HIP):
        return f"CUPOLA_GPU is {gpu.value}"
    if torch and not torch.cuda:
        kind = "ROCm, which comes from AMD" if torch.hip else "the CPU"
        return f"torch {torch.version} is for {kind}; --cuda VERSION fetches one anyway"
    return ""


def _version(text: str | None) -> tuple[int, int] | None:
    """Reads 12.8, 12.8.1 or cu128."""
    if text is None:
        return None
    found = re.fullmatch(r"(?i)(?:cu(?:da)?[ -]?)?(\d\d)(?:\.(\d\d?)(?:\.\d+)?|(\d))", text.strip())
    if found is None:
        raise CupolaError(
            f"--cuda {text!r} is no release of CUDA", fix="give one such as 12.8, or none"
        )
    return int(found[1]), int(found[2] or found[3])


def _show_toolkit(cuda: Cuda, torch: Torch | None, environ: dict[str, str]) -> None:
    _say(f"CUDA  {cuda.release}  {cuda.root}")
    used = None
    with suppress(CupolaError):
        used = find_cuda(environ, torch)
    if used and used.root == cuda.root:
        return
    if named := variable(environ, "PYTORCH_NVCC", "CUDA_HOME", "CUDA_PATH"):
        _say(f"note: {named.name} names another toolkit, which builds use until you unset it")
    elif used:
        _say(f"note: builds find {used.root} first; for this one, set CUDA_HOME={cuda.root}")
