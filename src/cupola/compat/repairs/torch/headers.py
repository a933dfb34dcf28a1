"""Lists the repairs for headers that torch has moved, or that its others no longer include."""

from __future__ import annotations

import re

from cupola.compat.repair import Header, Repair, amended, forwarded
from cupola.compat.repairs.patterns import NO_NAMESPACE, any_of, include_of, missing, undeclared

# Each row has a header, the last torch that had it, and what is included in its place.
MOVED = (
    ("ATen/Allocator.h", "1.0", "c10/core/Allocator.h"),
    ("ATen/Half.h", "1.0", "c10/util/Half.h"),
    ("ATen/core/Half.h", "1.0", "c10/util/Half.h"),
    ("ATen/core/TensorImpl.h", "1.0", "c10/core/TensorImpl.h"),
    ("ATen/core/TensorOptions.h", "1.0", "c10/core/TensorOptions.h"),
    ("ATen/cuda/CUDAGuard.h", "1.0", "c10/cuda/CUDAGuard.h"),
    ("ATen/cuda/CUDAStream.h", "1.0", "c10/cuda/CUDAStream.h"),
    ("c10/Device.h", "1.0", "c10/core/Device.h"),
    ("c10/DeviceGuard.h", "1.0", "c10/core/DeviceGuard.h"),
    ("c10/Half.h", "1.0", "c10/util/Half.h"),
    ("ATen/Type.h", "1.1", "ATen/core/DeprecatedTypeProperties.h"),
    ("torch/csrc/jit/custom_operator.h", "1.4", "torch/csrc/jit/runtime/custom_operator.h"),
    ("torch/csrc/jit/ir.h", "1.4", "torch/csrc/jit/ir/ir.h"),
    ("torch/csrc/jit/operator.h", "1.4", "torch/csrc/jit/runtime/operator.h"),
    ("torch/csrc/jit/pybind_utils.h", "1.4", "torch/csrc/jit/python/pybind_utils.h"),
    ("torch/csrc/jit/tracer.h", "1.4", "torch/csrc/jit/frontend/tracer.h"),
    ("ATen/CPUGenerator.h", "1.5", "ATen/CPUGeneratorImpl.h"),
    ("ATen/CUDAGenerator.h", "1.5", "ATen/cuda/CUDAGeneratorImpl.h"),
    ("ATen/core/TensorMethods.h", "1.5", "ATen/core/Tensor.h"),
    ("torch/csrc/autograd/record_function.h", "1.5", "ATen/record_function.h"),
    ("ATen/cuda/CUDAMultiStreamGuard.h", "1.8", "c10/cuda/CUDAGuard.h"),
    ("ATen/CUDAGeneratorImpl.h", "1.10", "ATen/cuda/CUDAGeneratorImpl.h"),
    ("ATen/core/Macros.h", "1.11", "c10/macros/Macros.h"),
    ("c10d/ProcessGroup.hpp", "1.12", "torch/csrc/distributed/c10d/ProcessGroup.hpp"),
    ("c10d/ProcessGroupNCCL.hpp", "1.12", "torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp"),
    ("ATen/SparseTensorUtils.h", "2.0", "ATen/native/SparseTensorUtils.h"),
    ("c10/util/variant.h", "2.1", "variant"),
    ("torch/csrc/utils/auto_gil.h", "2.1", "pybind11/pybind11.h"),
    ("torch/csrc/utils/memory.h", "2.1", "memory"),
    ("c10/util/in_place.h", "2.2", "utility"),
    ("c10/util/math_compat.h", "2.2", "cmath"),
    ("ATen/cudnn/Exceptions.h", "2.5", "ATen/cuda/Exceptions.h"),
    ("torch/linalg.h", "2.5", "ATen/ATen.h"),
    ("ATen/NamedTensorUtils.h", "2.12", "ATen/core/Tensor.h"),
    ("c10/util/Array.h", "2.13", "array"),
)

_NAMESPACES = "(?: at | c10 ) (?: ::cuda )?"
_ALL_OF_ATEN = include_of(
    r"ATen/ATen\.h | torch/ (?: extension | torch | all | types | script | serialize/tensor ) \.h"
)
_IN_ATEN = r"Tensor TensorOptions AT_DISPATCH_\w+ (?:empty|zeros|ones|full)(?:_like)?"
# One of these is read through each of THC's headers, and each of those under ATen/cuda/.
_BROUGHT_ATEN = (
    "ATen/cuda/Atomic.cuh",
    "ATen/cuda/CUDAContextLight.h",
    "ATen/cuda/detail/KernelUtils.h",
    "ATen/cuda/detail/TensorInfo.cuh",
)
# Each row has a header, and the names in it that came with THCAtomics.cuh.
_CAME_WITH_ATOMICS = (
    ("c10/cuda/CUDAStream.h", r"get(?:Current|Default)CUDAStream CUDAStream C10_CUDA_\w*CHECK"),
    ("c10/cuda/CUDACachingAllocator.h", "CUDACachingAllocator"),
    ("ATen/cuda/NumericLimits.cuh", "(?<!std::)numeric_limits"),
    ("cublas_v2.h", r"cublas[A-Z]\w+"),
)


def _moved(name: str, last: str, successor: str) -> Repair:
    return Repair(
        f"<{successor}> takes the place of <{name}>, which torch had up to {last}",
        symptom=missing(re.escape(name)),
        usage=include_of(re.escape(name)),
        lacks=(Header(name),),
        headers=(forwarded(name, successor),),
    )


def _with_atomics(header: str, names: str) -> Repair:
    return Repair(
        f"<{header}> comes with THCAtomics.cuh, as it did up to torch 1.10",
        symptom=f"{undeclared(f'{names} cuda', _NAMESPACES)} | {NO_NAMESPACE}",
        usage=any_of(names),
        only_at_errors=True,
        headers=(amended("ATen/cuda/Atomic.cuh", f"#include <{header}>"),),
    )


REPAIRS = (
    *(_moved(*row) for row in MOVED),
    *(_with_atomics(*row) for row in _CAME_WITH_ATOMICS),
    Repair(
        "<ATen/ATen.h> comes with torch's CUDA headers, as it did in torch 1",
        symptom=rf"{undeclared(_IN_ATEN, 'at')} | incomplete\ type (?: .* Tensor | \ is\ not )",
        usage=include_of(r"THC/\w+\.\w+ | ATen/cuda/[\w/]+\.\w+"),
        unless=_ALL_OF_ATEN + "|" + include_of(r"ATen/ (?: ops/\w+ | core/Tensor\w* ) \.h"),
        certain=False,
        headers=tuple(amended(name, "#include <ATen/ATen.h>") for name in _BROUGHT_ATEN),
    ),
    Repair(
        "at::Tensor is defined by <ATen/cuda/CUDAContext.h>, as it was up to torch 1.10",
        symptom=r"^ (?= .* incomplete ) .* \b at::Tensor \b",
        usage=include_of(r"ATen/cuda/\w+\.h"),
        certain=False,
        headers=(amended("ATen/cuda/CUDAContext.h", "#include <ATen/core/Tensor.h>"),),
    ),
    Repair(
        "c10::optional and c10::string_view come with torch's smaller headers, as they used to",
        symptom=any_of("optional nullopt string_view"),
        usage=rf"\b (?: c10 | at ) :: {any_of('optional nullopt string_view')}",
        unless=_ALL_OF_ATEN,
        certain=False,
        headers=(
            amended(
                "c10/core/ScalarType.h",
                "#include <c10/util/Optional.h>\n#include <c10/util/string_view.h>",
            ),
        ),
    ),
)
