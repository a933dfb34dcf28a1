"""Puts Cupola's names into torch's freshly imported module, leaving the rest of it as it is."""

from __future__ import annotations

from types import ModuleType

from cupola.cpp_extension import _environment, _jit, _process, _torch
from cupola.model.errors import CupolaError
from cupola.probe.cuda import NoToolkitError
from cupola.probe.rocm import NoRocmError


def overlay(module: ModuleType) -> None:
    _process.prepare_for_setup()
    if _torch.unsupported():
        _torch.overlay(module, {"BuildExtension": _torch.replacement("BuildExtension")})
        return
    # Torch may have been imported since, and a build without CUDA hides the toolkit.
    _process.prepare_path()
    try:
        home = _environment.cuda_home()
    except NoToolkitError:
        raise
    except CupolaError:
        # Torch's own value stays, and the error comes once something needs the toolkit.
        home = module.CUDA_HOME
    try:
        rocm = _environment.rocm_names()
    except (NoToolkitError, NoRocmError):
        raise
    except CupolaError:
        rocm = {}
    _torch.overlay(module, {name: rocm[name] for name in rocm if hasattr(module, name)})
    in_torchs_order = {name: _jit.as_torchs(name) for name in ("load", "load_inline")}
    ours = {
        name: _torch.replacement(name) for name in _torch.MODULE_OF if not name.startswith("Py")
    }
    _torch.overlay(module, {**ours, **in_torchs_order, "CUDA_HOME": home})


def patch_torch() -> None:
    """Has Cupola serve `torch.utils.cpp_extension` in this process, as `cupola run` does."""
    if not _torch.installed():
        raise CupolaError("torch is not installed in this environment", fix="pip install torch")
    overlay(_torch.real())
