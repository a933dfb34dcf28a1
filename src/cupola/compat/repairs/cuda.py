"""Lists the repairs for what CUDA's runtime, driver, headers and intrinsics have changed."""

from __future__ import annotations

import re

from cupola.compat.repair import Header, Removed, Repair, forwarded
from cupola.compat.repairs.patterns import OBJECT, any_of, missing, undeclared

_RUNTIME = "cuda_runtime_api.h"
_CUDA_13 = (Header(_RUNTIME, r"define \s+ CUDART_VERSION \s+ (?: 1[3-9] | [2-9]\d ) \d{3}"),)

_THREAD_FUNCTIONS = {
    "cudaThreadExit": "cudaDeviceReset",
    **{
        f"cudaThread{name}": f"cudaDevice{name}"
        for name in ("Synchronize", "GetLimit", "SetLimit", "GetCacheConfig", "SetCacheConfig")
    },
}
_ATTRIBUTES = {
    "clockRate": "ClockRate",
    "computeMode": "ComputeMode",
    "deviceOverlap": "GpuOverlap",
    "kernelExecTimeoutEnabled": "KernelExecTimeout",
    "maxTexture1DLinear": "MaxTexture1DLinearWidth",
    "memoryClockRate": "MemoryClockRate",
    "singleToDoublePrecisionPerfRatio": "SingleToDoublePrecisionPerfRatio",
}
_CHANGED_CALLS = """cudaMem(?:Advise|PrefetchAsync) cudaGraph(?:Add|Remove)Dependencies
    cudaGraph(?:AddNode|GetEdges|NodeGetDependencies|NodeGetDependentNodes)
    cudaStreamUpdateCaptureDependencies cudaStreamGetCaptureInfo_v2"""
_FFT_ERRORS = {"INCOMPLETE_PARAMETER_LIST": 10, "PARSE_ERROR": 12, "LICENSE_ERROR": 15}
_SPARSE_ALGORITHMS = {
    "CUSPARSE_MM_ALG_DEFAULT": "CUSPARSE_SPMM_ALG_DEFAULT",
    "CUSPARSE_COOMM_ALG1": "CUSPARSE_SPMM_COO_ALG1",
    "CUSPARSE_COOMM_ALG2": "CUSPARSE_SPMM_COO_ALG2",
    "CUSPARSE_COOMM_ALG3": "CUSPARSE_SPMM_COO_ALG3",
    "CUSPARSE_CSRMM_ALG1": "CUSPARSE_SPMM_CSR_ALG1",
    "CUSPARSE_MV_ALG_DEFAULT": "CUSPARSE_SPMV_ALG_DEFAULT",
    "CUSPARSE_COOMV_ALG": "CUSPARSE_SPMV_COO_ALG1",
    "CUSPARSE_CSRMV_ALG1": "CUSPARSE_SPMV_CSR_ALG1",
    "CUSPARSE_CSRMV_ALG2": "CUSPARSE_SPMV_CSR_ALG2",
}
_SHUFFLES = "__shfl __shfl_up __shfl_down __shfl_xor"
_NO_MASK = rf"{undeclared(_SHUFFLES)} | Instruction\ 'vote'\ without"
_MOVED_HEADERS = {
    "cuda_surface_types.h": "cuda_runtime.h",
    "cuda_texture_types.h": "cuda_runtime.h",
    "device_functions.hpp": "cuda_runtime.h",
    "math_functions.hpp": "cuda_runtime.h",
    "surface_functions.h": "cuda_runtime.h",
    "texture_fetch_functions.h": "cuda_runtime.h",
    "nvToolsExt.h": "nvtx3/nvToolsExt.h",
    "nvToolsExtCuda.h": "nvtx3/nvToolsExtCuda.h",
    "nvToolsExtCudaRt.h": "nvtx3/nvToolsExtCudaRt.h",
}
_ANY_MOVED_HEADER = "|".join(map(re.escape, _MOVED_HEADERS))


def _own_atomic_add(kind: str, first_arch: int) -> Repair:
    """Gives the definition a name that nothing calls, except below CUDA's `first_arch` for it."""
    name = f"cupola_atomic_add_{kind}"
    return Repair(
        f"the project's own atomicAdd for {kind} is left to the GPUs for which CUDA has none",
        symptom=r"^ (?= .* atomicAdd ) .* (?: already | redefinition | cannot\ overload )",
        usage=rf"\b atomicAdd (?= \s* \( \s* (?: __ )? {kind} \s* \* )",
        only_at_errors=True,
        prelude=f"#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < {first_arch}\n"
        f"#define {name} atomicAdd\n#endif",
        rewrite=name,
    )


def _as_attribute(field: re.Match[str]) -> str:
    properties = field["object"] if field["access"] == "." else f"*{field['object']}"
    return f"::cupola_repairs::attribute({properties}, cudaDevAttr{_ATTRIBUTES[field['name']]})"


REPAIRS: tuple[Repair, ...] = (
    Repair(
        "glibc's rsqrt, sinpi and cospi are hidden, since this CUDA declares them in another way",
        symptom=r"mathcalls\.h .* exception\ specification .* (?: rsqrt | sinpi | cospi )",
        shims="glibc_math",
    ),
    _own_atomic_add("double", 600),
    _own_atomic_add("half2", 600),
    _own_atomic_add("half", 700),
    Repair(
        "<cuda.h> is included, so that the project's test of CUDA_VERSION chooses its warp masks",
        symptom=_NO_MASK,
        usage=r"\b CUDA_VERSION \b",
        certain=False,
        prelude="#include <cuda.h>",
    ),
    Repair(
        "a header that CUDA has moved or merged is replaced by its successor",
        symptom=missing(_ANY_MOVED_HEADER),
        usage=rf"\# \s* include \s* [<\"] (?: {_ANY_MOVED_HEADER} )",
        certain=False,
        headers=tuple(forwarded(old, new) for old, new in _MOVED_HEADERS.items()),
    ),
    Repair(
        "cudaThreadSynchronize and its kin, which CUDA 13 removed, are the cudaDevice functions",
        symptom=any_of(" ".join(_THREAD_FUNCTIONS)),
        usage=any_of(" ".join(_THREAD_FUNCTIONS)),
        has=_CUDA_13,
        prelude="\n".join(f"#define {old} {new}" for old, new in _THREAD_FUNCTIONS.items()),
    ),
    Repair(
        "a field that CUDA 13 removed from cudaDeviceProp is read with cudaDeviceGetAttribute",
        symptom=rf"^ (?= .* cudaDeviceProp ) .* {any_of(' '.join(_ATTRIBUTES))}",
        usage=rf"""(?P<object> {OBJECT} ) (?P<access> \. | -> )
            (?P<name> {"|".join(_ATTRIBUTES)} ) \b""",
        only_at_errors=True,
        shims="device_attribute",
        prelude="#include <cupola_device_attribute.h>",
        rewrite=_as_attribute,
    ),
    Repair(
        "cudaMemAdvise, cudaMemPrefetchAsync and the graph functions take CUDA 12's arguments",
        symptom=rf"""cudaMemLocation | cudaGraphEdgeData | too\ few\ arguments
            | {any_of(_CHANGED_CALLS)}""",
        usage=any_of(_CHANGED_CALLS),
        has=_CUDA_13,
        shims="cuda12_calls",
        prelude="#include <cupola_cuda12_calls.h>",
    ),
    Repair(
        "cuCtxCreate takes three arguments, as it did up to CUDA 12",
        symptom=r"CUctxCreateParams | too\ few\ arguments | cuCtxCreate",
        usage=r"\b cuCtxCreate \s* \( [^,;]* ,",
        only_at_errors=True,
        has=_CUDA_13,
        rewrite=r"\g<0> (CUctxCreateParams*)0,",
    ),
    Repair(
        "PFN_cuTensorMapEncodeTiled and its kin, which CUDA 13 removed, are CUDA 12.0's types",
        symptom=r"\b PFN_cu (?: TensorMapEncode (?: Tiled | Im2col ) | GetProcAddress ) \b",
        usage=r"\b PFN_cu (?: TensorMapEncode (?: Tiled | Im2col ) | GetProcAddress ) \b",
        only_at_errors=True,
        has=_CUDA_13,
        rewrite=r"\g<0>_v12000",
    ),
    Repair(
        "__CUDACC_VER__, which CUDA 9 removed, is made from the parts of nvcc's version",
        symptom=r"\b __CUDACC_VER__ \b",
        usage=r"\b __CUDACC_VER__ \b",
        certain=False,
        prelude="#undef __CUDACC_VER__\n#define __CUDACC_VER__ "
        "(__CUDACC_VER_MAJOR__ * 10000 + __CUDACC_VER_MINOR__ * 100 + __CUDACC_VER_BUILD__)",
    ),
    Repair(
        "the names of algorithms that CUDA 12 removed from cuSPARSE are their new ones",
        symptom=undeclared(" ".join(_SPARSE_ALGORITHMS)),
        prelude="\n".join(f"#define {old} {new}" for old, new in _SPARSE_ALGORITHMS.items()),
    ),
    Repair(
        "the error codes that CUDA 13 removed from cuFFT have their old values",
        symptom=rf"CUFFT_ (?: {'|'.join(_FFT_ERRORS)} )",
        usage=rf"\b CUFFT_ (?: {'|'.join(_FFT_ERRORS)} ) \b",
        only_at_errors=True,
        rewrite=lambda code: f"((cufftResult){_FFT_ERRORS[code[0].removeprefix('CUFFT_')]})",
    ),
)

REMOVED: tuple[Removed, ...] = (
    # Only the author knows which threads are meant, and a wrong mask would give wrong results.
    Removed(
        _NO_MASK,
        "sm_62 was the last arch with warp shuffles and votes that take no mask: call the _sync "
        "form with the threads that take part, as in __shfl_down_sync(0xffffffff, x, 1)",
    ),
    Removed(
        undeclared(r"texture surface cuda(?:Bind|Unbind)(?:Texture|Surface)\w*"),
        "CUDA 11.8 was the last with texture and surface references: build with it (and a torch "
        "for it, up to 2.7), or move the code to texture objects",
    ),
    Removed(
        r"__host__\ function\(\"cudaDeviceSynchronize",
        "CUDA 11.8 was the last in which a kernel could call cudaDeviceSynchronize: build with "
        "it, or launch what follows the call into the stream cudaStreamTailLaunch",
    ),
    Removed(
        undeclared(r"cusparse[SDCZ](?:csr(?:mv|mm2?|gemm|geam|2csc)|gemmi|hyb\w+)"),
        "CUDA 10.2 was the last with this function of cuSPARSE: build with it, or use the "
        "generic API, such as cusparseSpMM",
    ),
    Removed(
        undeclared(
            r"cusparse[SDCZ](?:csr(?:sv2|sm2|gemm2)\w*|(?:csr|csc)2dense|dense2cs[rc]|gthr)"
        ),
        "CUDA 11.8 was the last with this function of cuSPARSE: build with it, or use the "
        "generic API, such as cusparseSpSV",
    ),
    Removed(
        undeclared(r"cudnnGetConvolution\w+Algorithm"),
        "cuDNN 7 was the last with this function: use its successor, whose name ends in _v7",
    ),
    Removed(
        r"^ (?= .* cudaPointerAttributes ) .* \b (?: memoryType | isManaged ) \b",
        "CUDA 10.2 was the last with this field: use `type`, which has values of its own for "
        "managed and for unregistered memory",
    ),
    Removed(
        r"[cC]ooperative (?: KernelMultiDevice | MultiDeviceLaunch ) | \b(?:this_)?multi_grid",
        "CUDA 12.9 was the last with cooperative launches on several devices: build with it",
    ),
)
