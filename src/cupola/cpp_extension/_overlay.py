"""Puts Cupola's names into torch's freshly imported module, leaving the rest of it as it is."""

from __future__ import annotations

from types import ModuleType

from cupola.cpp_extension import _environment, _torch
from cupola.cpp_extension._command import OVERLAY
from cupola.model.errors import CupolaError
from cupola.probe.cuda import NoToolkitError


def overlay(module: ModuleType) -> None:
    if _torch.unsupported():
        _torch.overlay(module, {"BuildExtension": OVERLAY["BuildExtension"]})
        return
    _environment.prepare_path()
    try:
        home = _environment.cuda_home()
    except NoToolkitError:
        raise
    except CupolaError:
        # Torch's own reading stays, and the error comes once something needs the toolkit.
        home = module.CUDA_HOME
    _torch.overlay(module, {**OVERLAY, "CUDA_HOME": home})
