"""Lists the folders and libraries of torch and of the toolkit."""

import os
import sys

from cupola.cpp_extension import _environment, _torch
from cupola.model.settings import variable


def include_paths(
    device_type: str | bool = "cpu", torch_include_dirs: bool = True, *, cuda: bool = False
) -> list[str]:
    """Returns torch's include folders, if it is installed, and with `cuda` the toolkit's."""
    if _is_left_to_torch(device_type):
        return list(_torch.original("include_paths")(device_type))
    torch = _torch.installed()
    paths = [str(each) for each in torch.includes] if torch and torch_include_dirs else []
    for_gpu = cuda or device_type in ("cuda", True)
    if for_gpu and _environment.for_amd():
        paths += [str(torch.includes[0] / "THH")] if torch and paths else []
        paths += map(str, _environment.rocm_folders("include"))
    elif for_gpu:
        paths += map(str, _environment.required_toolkit().includes)
        if torch and torch.shared_include:
            # conda keeps the headers of cuBLAS and its like here, whichever toolkit is used.
            paths += map(str, torch.shared_include.parent.glob("targets/*-linux/include"))
        extra = variable(os.environ, "CUDA_INC_PATH")
        paths += [extra.value] if extra else []
        paths += _in_cudnn("include")
    return [path for path in dict.fromkeys(paths) if path != "/usr/include"]


def library_paths(
    device_type: str | bool = "cpu",
    torch_include_dirs: bool = True,
    cross_target_platform: str | None = None,
    *,
    cuda: bool = False,
) -> list[str]:
    """Returns torch's library folder, if it is installed, and with `cuda` the toolkit's."""
    if cross_target_platform:
        torchs = _torch.original("library_paths")
        return list(torchs(device_type, torch_include_dirs, cross_target_platform))
    if _is_left_to_torch(device_type):
        return list(_torch.original("library_paths")(device_type))
    torch = _torch.installed()
    paths = [str(torch.library_folder)] if torch and torch_include_dirs else []
    for_gpu = cuda or device_type in ("cuda", True)
    if for_gpu and _environment.for_amd():
        paths += map(str, _environment.rocm_folders("lib"))
    elif for_gpu:
        paths += map(str, _environment.required_toolkit().library_folders)
        paths += _in_cudnn("lib/x64") if sys.platform == "win32" else _in_cudnn("lib64", "lib")
    return paths


def gpu_libraries() -> list[str]:
    """Returns the GPU runtime, and torch's libraries for it."""
    if _environment.for_amd():
        return ["amdhip64", "c10_hip", "torch_hip"]
    return ["cudart", "c10_cuda", "torch_cuda"]


def _is_left_to_torch(device_type: str | bool) -> bool:
    return bool(_torch.installed() and (device_type == "xpu" or _torch.unsupported()))


def _in_cudnn(*names: str) -> list[str]:
    home = _torch.current("CUDNN_HOME")
    return [os.path.join(home, name) for name in names] if home else []
