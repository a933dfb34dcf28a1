"""Lists the repairs for TH and THC, the libraries that torch inherited from Lua Torch."""

from __future__ import annotations

from collections.abc import Iterator

from cupola.compat.repair import Repair, Shim, amended, forwarded
from cupola.compat.repairs.patterns import (
    NO_NAMESPACE,
    any_of,
    include_of,
    missing,
    provision_of,
    undeclared,
)

# Projects included most of these by habit, and used only what all of them brought along.
_SUCCESSORS = {
    "TH.h": "TH/THBlas.h",
    "THAllocator.h THHalf.h THMath.h THStorage.h THTensor.h": "TH/THGeneral.h",
    """THC.h THCAllocator.h THCCachingAllocator.h THCCachingHostAllocator.h THCGeneral.hpp
    THCGenerator.hpp THCStorage.h THCStorage.hpp THCStorageCopy.h THCStream.h THCTensor.h
    THCTensor.hpp THCTensorCopy.h THCTensorMath.h THCTensorRandom.h
    THCThrustAllocator.cuh""": "THC/THCBlas.h",
    """THCApply.cuh THCReduce.cuh THCReduceApplyUtils.cuh THCTensorInfo.cuh THCTensorMathReduce.cuh
    THCTensorTypeUtils.cuh""": "THC/THCBlas.h THC/THCNumerics.cuh THC/THCDeviceUtils.cuh",
    "THCDeviceTensorUtils.cuh": "THC/THCBlas.h THC/THCDeviceTensor.cuh",
    "THCAsmUtils.cuh": "ATen/cuda/AsmUtils.cuh",
}
# The shims' folder has these, or torch still does.
_PRESENT = """THBlas.h THGeneral.h THCAtomics.cuh THCBlas.h THCDeviceTensor.cuh
    THCDeviceUtils.cuh THCGeneral.h THCNumerics.cuh"""
# Torch still has these, and they used to include THC.h.
_SURVIVORS = ("THC/THCAtomics.cuh", "ATen/cuda/CUDAApplyUtils.cuh", "ATen/cudnn/Utils.h")

_GENERAL = r"""THCudaCheck(?:Warn)? THCublasCheck THCusparseCheck THCudaMalloc THCudaFree
    THCState_get\w+ THCudaBlas_\w+ THError THArgCheck THAssert(?:Msg)? THHalf"""
_NUMERICS = "THCNumerics ScalarConvert scalar_cast"
_ROUNDING = "THCCeilDiv THCRoundUp"


def _with_folder(name: str) -> str:
    return f"THC/{name}" if name.startswith("THC") else f"TH/{name}"


def _forwarding_headers() -> Iterator[Shim]:
    for names, successors in _SUCCESSORS.items():
        yield from (forwarded(_with_folder(name), *successors.split()) for name in names.split())
    # Torch's builder used to search both folders, so a name may come without its own.
    for name in " ".join([*_SUCCESSORS, _PRESENT]).split():
        yield forwarded(name, _with_folder(name))


_FORWARDING = tuple(_forwarding_headers())
_GONE_HEADER = rf"""(?! THC/THCAtomics | THC/THCDeviceUtils )
    (?: THC?/ )? {any_of(" ".join([*_SUCCESSORS, _PRESENT]))}"""

REPAIRS = (
    Repair(
        "the headers of TH and THC are back, with the helpers that they had up to torch 1.10",
        symptom=missing(_GONE_HEADER),
        usage=include_of(_GONE_HEADER),
        shims="thc",
        headers=_FORWARDING,
    ),
    Repair(
        "THC's helpers come with THCAtomics.cuh and the like, as they did up to torch 1.10",
        symptom=any_of(_GENERAL),
        usage=any_of(_GENERAL),
        unless=f"{provision_of(_GENERAL)} | {include_of('(?: THC?/ )? THC?[.]h')}",
        shims="thc",
        headers=tuple(amended(name, "#include <THC/THCBlas.h>") for name in _SURVIVORS),
    ),
    Repair(
        "THCNumerics comes with THCAtomics.cuh, as it did up to torch 1.10",
        symptom=f"{any_of(_NUMERICS)} | {NO_NAMESPACE}",
        usage=rf"{any_of(_NUMERICS)} \s* <",
        unless=f"{provision_of(_NUMERICS)} | {include_of('THC/THCNumerics[.]cuh')}",
        shims="thc",
        headers=tuple(amended(name, "#include <THC/THCNumerics.cuh>") for name in _SURVIVORS[:2]),
    ),
    Repair(
        "THCCeilDiv and THCRoundUp are defined, as they were up to torch 1.10",
        symptom=any_of(_ROUNDING),
        usage=any_of(_ROUNDING),
        unless=provision_of(_ROUNDING),
        shims="thc",
        prelude="#include <THC/THCRounding.h>",
    ),
    Repair(
        "THCState is declared, as it was up to torch 1.10",
        symptom=undeclared("THCState"),
        usage=any_of("THCState"),
        certain=False,
        shims="thc",
        prelude="#include <THC/THCState.h>",
    ),
    Repair(
        "the global THCState is defined, as it was up to torch 1.10",
        symptom=any_of("THCState"),
        usage=r"\b extern \s+ THCState \s* \* \s* state \s* ;",
        unless=r"^ THCState \s* \* \s* state \s* [=;]",
        shims="thc",
        # A later `extern` declaration refers to this variable, although it is static.
        prelude="#include <THC/THCState.h>\n"
        "[[maybe_unused]] static THCState* state = &cupola_thc::the_state;",
    ),
    Repair(
        "lazyInitCUDA and getTHCState return a THCState, as they did up to torch 1.10",
        symptom=any_of("THCState getTHCState void"),
        # For example, the part from `=` on of `auto state = at::globalContext().lazyInitCUDA();`.
        usage=r"""( [=(,] | \b return \b ) \s* (?: (?: at | torch ) :: )? globalContext \s* \( \)
                  \s* \. \s* (?: lazyInitCUDA | getTHCState ) \s* \( \)""",
        rewrite=r"\1 ::cupola_thc::initialized_state()",
        shims="thc",
        headers=(amended("ATen/Context.h", "#include <THC/THCInitialize.h>"),),
    ),
)
