"""Lists the repairs for TH and THC, the libraries that torch inherited from Lua Torch."""

from __future__ import annotations

from cupola.compat.repair import Removed, Repair, amended, forwarded
from cupola.compat.repairs.torch.patterns import definition_of, include_of, word

# Projects included many of these by habit, and used only what every one of them brought along.
_TH_HEADERS = ("TH.h", "THAllocator.h", "THHalf.h", "THMath.h", "THStorage.h", "THTensor.h")
_THC_HEADERS = (
    *("THC.h", "THCAllocator.h", "THCCachingAllocator.h", "THCCachingHostAllocator.h"),
    *("THCGeneral.hpp", "THCStorage.h", "THCStorage.hpp", "THCStorageCopy.h", "THCStream.h"),
    *("THCTensor.h", "THCTensor.hpp", "THCTensorCopy.h", "THCTensorMath.h", "THCTensorRandom.h"),
    *("THCGenerator.hpp", "THCThrustAllocator.cuh"),
)
_THC_DEVICE_HEADERS = (
    *("THCApply.cuh", "THCDeviceTensor.cuh", "THCDeviceTensorUtils.cuh", "THCReduce.cuh"),
    *("THCReduceApplyUtils.cuh", "THCTensorInfo.cuh", "THCTensorMathReduce.cuh"),
    "THCTensorTypeUtils.cuh",
)
_DEVICE_PARTS = ("THC/THCBlas.h", "THC/THCNumerics.cuh", "THC/THCDeviceUtils.cuh")
_FORWARDED = (
    *(forwarded(f"TH/{name}", "TH/THGeneral.h") for name in _TH_HEADERS),
    *(forwarded(f"THC/{name}", "THC/THCBlas.h") for name in _THC_HEADERS),
    *(forwarded(f"THC/{name}", *_DEVICE_PARTS) for name in _THC_DEVICE_HEADERS),
    forwarded("THC/THCAsmUtils.cuh", "ATen/cuda/AsmUtils.cuh"),
)
_GONE_HEADER = r"THC?/TH (?! CAtomics | CDeviceUtils ) \w* \. \w+"
# Torch still has these, and they used to include THC.h.
_SURVIVORS = ("THC/THCAtomics.cuh", "ATen/cuda/CUDAApplyUtils.cuh", "ATen/cudnn/Utils.h")

_GENERAL = r"""
    THCudaCheck (?:Warn)? | THCublasCheck | THCusparseCheck | THCudaMalloc | THCudaFree
    | THCState_get\w+ | THCudaBlas_\w+ | THError | THArgCheck | THAssert (?:Msg)? | THHalf
"""
_NUMERICS = "THCNumerics | ScalarConvert | scalar_cast"
_ROUNDING = "THCCeilDiv | THCRoundUp"

REPAIRS = (
    Repair(
        "the headers of TH and THC are back, with the helpers that they had up to torch 1.10",
        symptom=_GONE_HEADER,
        usage=include_of(_GONE_HEADER),
        shims="thc",
        headers=_FORWARDED,
    ),
    Repair(
        "THC's helpers come with THCAtomics.cuh and the like, as they did up to torch 1.10",
        symptom=word(_GENERAL),
        usage=word(_GENERAL),
        unless=f"{definition_of(_GENERAL)} | {include_of(r'THC/THC[.]h')}",
        shims="thc",
        headers=tuple(amended(name, "#include <THC/THCBlas.h>") for name in _SURVIVORS),
    ),
    Repair(
        "THCNumerics comes with THCAtomics.cuh, as it did up to torch 1.10",
        symptom=word(_NUMERICS),
        usage=rf"{word(_NUMERICS)} \s* <",
        unless=f"{definition_of(_NUMERICS)} | {include_of(r'THC/THCNumerics[.]cuh')}",
        shims="thc",
        headers=tuple(amended(name, "#include <THC/THCNumerics.cuh>") for name in _SURVIVORS[:2]),
    ),
    Repair(
        "THCCeilDiv and THCRoundUp are defined, as they were up to torch 1.10",
        symptom=word(_ROUNDING),
        usage=word(_ROUNDING),
        unless=definition_of(_ROUNDING),
        shims="thc",
        prelude="#include <THC/THCRounding.h>",
    ),
    Repair(
        "the global THCState is defined, as it was up to torch 1.10",
        symptom=word("THCState"),
        usage=r"\b extern \s+ THCState \s* \* \s* state \s* ;",
        unless=r"^ THCState \s* \* \s* state \s* [=;]",
        shims="thc",
        # A later `extern` declaration refers to this variable, although it is static.
        prelude="#include <THC/THCState.h>\n"
        "[[maybe_unused]] static THCState* state = &cupola_thc::the_state;",
    ),
    Repair(
        "lazyInitCUDA and getTHCState return a THCState, as they did up to torch 1.10",
        symptom=r"""\b (?: THCState | getTHCState ) \b | void \ value \ not \ ignored
                    | type \ .void. | variable \ has \ incomplete \ type | auto.* void""",
        # For example, the part from `=` on of `auto state = at::globalContext().lazyInitCUDA();`.
        usage=r"""( [=(,] | \b return \b ) \s* (?: (?: at | torch ) :: )? globalContext \s* \( \)
                  \s* \. \s* (?: lazyInitCUDA | getTHCState ) \s* \( \)""",
        rewrite=r"\1 ::cupola_thc::initialized_state()",
        shims="thc",
        headers=(amended("ATen/Context.h", "#include <THC/THCInitialize.h>"),),
    ),
)

REMOVED: tuple[Removed, ...] = ()
