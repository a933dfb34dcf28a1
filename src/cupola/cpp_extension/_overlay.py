"""Puts Cupola's names into torch's freshly imported module, leaving the rest of it as it is."""

from __future__ import annotations

from types import ModuleType

from cupola.cpp_extension import _environment, _torch
from cupola.cpp_extension._command import OVERLAY


def overlay(module: ModuleType) -> None:
    if _torch.unsupported():
        _torch.overlay(module, {"BuildExtension": OVERLAY["BuildExtension"]})
        return
    _environment.prepare_path()
    _torch.overlay(module, {**OVERLAY, "CUDA_HOME": _environment.cuda_home()})
