"""Formats the install commands that errors suggest, for a CUDA toolkit or a torch."""

from __future__ import annotations

FIRST_NVCC_WHEEL = 13
FIRST_FETCHED = 12
"""conda-forge's nvcc begins with this CUDA."""
# Torch is built for only some releases of each CUDA, and these have served longest.
_TORCH_BUILDS = {11: "cu118", 12: "cu126"}


def toolkit_advice(version: tuple[int, int] | None = None) -> str:
    major, minor = version or (FIRST_NVCC_WHEEL, 0)
    if major >= FIRST_NVCC_WHEEL:
        wheels = f"cuda-toolkit[nvcc,cccl,cudart,crt]=={major}.{minor}.*"
        wheels = "cupola[cuda13]" if major == FIRST_NVCC_WHEEL else wheels
        return f'pip install "{wheels}" (or run `cupola toolkit`)'
    if major >= FIRST_FETCHED:
        return f"fetch CUDA {major}.{minor} with `cupola toolkit`"
    return (
        f"install CUDA {major}.{minor}, whose pip wheels hold no nvcc, from NVIDIA or with "
        f"`conda install -c nvidia/label/cuda-{major}.{minor}.0 cuda-toolkit={major}.{minor}`"
    )


def torch_advice(major: int) -> str:
    build = _TORCH_BUILDS.get(major, f"cu{major}0")
    command = f"uv pip install --reinstall-package torch --torch-backend={build} torch"
    return f"install a torch built for CUDA {major}, as with `{command}`"
