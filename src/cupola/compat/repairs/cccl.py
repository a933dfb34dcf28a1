"""Lists the repairs for what thrust and CUB, which CUDA ships as CCCL, have removed or changed."""

from __future__ import annotations

import re

from cupola.compat.repair import Header, Removed, Repair, amended, forwarded
from cupola.compat.repairs.patterns import ARGUMENTS, OBJECT, QUOTE, any_of, missing, undeclared

# CUDA 13 has CCCL 3. A project's own, older copy is found first.
_CUB_3 = (Header("cub/version.cuh", r"define \s+ CUB_VERSION \s+ [3-9]\d{5}"),)
_THRUST_3 = (Header("thrust/version.h", r"define \s+ THRUST_VERSION \s+ [3-9]\d{5}"),)

_FUNCTORS = "Sum Max Min Equality Inequality Difference Division"
_ITERATORS = "(?:Transform|Counting|Constant)InputIterator DiscardOutputIterator"
_ITERATOR_KINDS = ("transform_input", "counting_input", "constant_input", "discard_output")
_ITERATOR_HEADERS = rf"cub/iterator/ (?: {'|'.join(_ITERATOR_KINDS)} )"
_UTILITIES = """Int2Type FpLimits DivideAndRoundUp Swap LaneId WarpId LaneMask[LG][te]
    CTA_SYNC(?:_AND|_OR)? WARP_(?:SYNC|ANY|ALL|BALLOT) SHFL_IDX_SYNC"""
_MACROS = r"\b CUB_ (?: MAX | MIN | QUOTIENT_(?:FLOOR|CEILING) | ROUND_(?:UP|DOWN)_NEAREST ) \b"
_FUNCTION_OBJECTS = "(?:unary|binary)_function identity not[12]"
_STANDARD_TYPES = "optional nullopt(?:_t)? make_optional numeric_limits void_t remove_cvref(?:_t)?"
_STANDARD_NAMES = ("optional", "limits", "type_traits/void_t", "type_traits/remove_cvref")
_STANDARD_HEADERS = rf"thrust/ (?: {'|'.join(_STANDARD_NAMES)} ) \.h"


def _used(namespace: str, names: str) -> str:
    return rf"\b {namespace} \s* :: \s* {any_of(names)} | \b using \s+ namespace \s+ {namespace} \b"


def _as_function(get: re.Match[str]) -> str:
    operand = get["object"] if get["access"] == "." else f"*{get['object']}"
    return f"thrust::get<{get['index']}>({operand})"


REPAIRS: tuple[Repair, ...] = (
    # Its macro has to come before any prelude that includes CUB.
    Repair(
        "CUB's profiler ranges are off, since its copy of NVTX clashes with the project's",
        symptom=r"nvtx3\.hpp .* ambiguous",
        usage=r"\b namespace \s+ nvtx3 \s* \{ (?! [^{}]* inline \s+ namespace )",
        has=(
            Header(
                "cub/version.cuh", r"define \s+ CUB_VERSION \s+ (?: 200[4-9] | [3-9]\d{3} )\d\d"
            ),
        ),
        prelude="#define CCCL_DISABLE_NVTX",
    ),
    Repair(
        "the toolkit's CUB takes the place of the project's old copy, which clashes with it",
        # For example, `third_party/cub/util_device.cuh(92): error`.
        symptom=r"^ (?! \S* (?: include | cccl ) /cub/ ) \S* \b cub/ \S+ \.cuh [(:]",
        usage=r'\# [ \t]* include [ \t]* " (?: [^"\n]* / )? ( cub/ [\w/]+ \.cuh ) "',
        has=(Header("cub/version.cuh"),),
        certain=False,
        rewrite=r"#include <\1>",
    ),
    Repair(
        "cub::Sum, cub::Max and the other functors that CUDA 13 removed are libcu++'s",
        symptom=undeclared(_FUNCTORS, "cub"),
        usage=_used("cub", _FUNCTORS),
        has=_CUB_3,
        shims="cub_functors",
    ),
    Repair(
        "the iterators that CUDA 13 removed from CUB are thrust's",
        symptom=f"{undeclared(_ITERATORS, 'cub')} | {missing(_ITERATOR_HEADERS)}",
        usage=rf"{any_of(_ITERATORS)} | \# \s* include \s* [<\"] {_ITERATOR_HEADERS}",
        has=_CUB_3,
        shims="cub_iterators",
        headers=(
            amended("cub/cub.cuh", "#include <cupola_cub_iterators.cuh>"),
            *(
                forwarded(f"cub/iterator/{kind}_iterator.cuh", "cupola_cub_iterators.cuh")
                for kind in _ITERATOR_KINDS
            ),
        ),
    ),
    Repair(
        "cub::LaneId, cub::Int2Type, CUB_MAX and other helpers that CUDA 13 removed are defined",
        symptom=f"{undeclared(_UTILITIES, 'cub')} | {_MACROS}",
        usage=f"{_used('cub', _UTILITIES)} | {_MACROS}",
        has=_CUB_3,
        shims="cub_utilities",
    ),
    Repair(
        "the argument debug_synchronous, which CUB has ignored since CUDA 12, is left out",
        symptom=r"cub:: .* Device\w+::",
        usage=rf"""( \b Device [A-Z]\w+ :: \w+ \s* \( {ARGUMENTS} ) ,
            \s* (?: true | false | debug_sync\w* ) \s* \)""",
        only_at_errors=True,
        has=_CUB_3,
        rewrite=r"\1)",
    ),
    Repair(
        "thrust::unary_function, identity and the like, which CUDA 13 removed, are defined",
        symptom=rf"{undeclared(_FUNCTION_OBJECTS, 'thrust')} | not\ a\ class\ or\ struct\ name"
        r"| expected\ template-name",
        usage=rf"\b thrust \s* :: \s* {any_of(_FUNCTION_OBJECTS)}",
        has=_THRUST_3,
        shims="thrust_functions",
        prelude="#include <cupola_thrust_functions.h>",
    ),
    Repair(
        "thrust::optional, numeric_limits and the traits that CUDA 13 removed are libcu++'s",
        symptom=f"{undeclared(_STANDARD_TYPES, 'thrust')} | {missing(_STANDARD_HEADERS)}",
        usage=rf"""\b thrust \s* :: \s* {any_of(_STANDARD_TYPES)}
            | \# \s* include \s* [<\"] {_STANDARD_HEADERS}""",
        has=_THRUST_3,
        shims="thrust_standard",
        headers=tuple(forwarded(f"thrust/{name}.h") for name in _STANDARD_NAMES),
        prelude="#include <cupola_thrust_standard.h>",
    ),
    Repair(
        "thrust's pinned_allocator, which CUDA 12 removed, is defined",
        symptom=missing(r"thrust/system/cuda/experimental/pinned_allocator\.h"),
        usage=r"\b pinned_allocator \b",
        has=(Header("thrust/version.h"),),
        lacks=(Header("thrust/system/cuda/experimental/pinned_allocator.h"),),
        shims="thrust_pinned",
    ),
    Repair(
        "tuple.get<N>(), which CUDA 12.4 removed from thrust, is thrust::get<N>(tuple)",
        symptom=r"^ (?= .* (?: thrust | cuda::std ) .* tuple ) .* no\ member .* \b get \b",
        usage=rf"""(?P<object> {OBJECT} ) (?P<access> \. | -> ) (?: template \s+ )?
            get \s* < \s* (?P<index> \w+ ) \s* > \s* \( \s* \)""",
        only_at_errors=True,
        rewrite=_as_function,
    ),
    Repair(
        "a __device__ lambda is also __host__, since thrust and CUB now ask for its return type",
        symptom=r"extended\ __device__\ lambda\ in\ a\ context\ that\ requires\ querying",
        # Only a lambda that is one expression: others tend to call what the host does not have.
        usage=rf"""\] \s* (?= __device__ \s* \( {ARGUMENTS} \) \s* (?: -> [^{{;]* )?
            \{{ \s* return \b )""",
        certain=False,
        rewrite="] __host__ ",
    ),
    Repair(
        "cuda:: is at::cuda::, as it was before libcu++ brought a namespace of that name",
        symptom=rf"^ (?= .* ambiguous ) .* {QUOTE} cuda {QUOTE}",
        usage=r"(?<! :: ) \b cuda (?= \s* :: \s* (?: [gs]et[A-Z] | \w*CUDA | detail ) )",
        only_at_errors=True,
        rewrite="at::cuda",
    ),
    Repair(
        "std::shared_ptr calls its own __to_address, although thrust's types now bring libcu++'s",
        symptom=r"shared_ptr_base\.h .* __to_address",
        shims="to_address",
    ),
    Repair(
        "the standard is raised to C++17, which thrust and CUB need from CUDA 13",
        symptom=r"(?: CUB | Thrust | libcu\+\+ ) \ requires\ at\ least\ C\+\+\ ?17",
        host_flags=("-std=c++17",),
        nvcc_flags=("-std=c++17",),
    ),
)

REMOVED: tuple[Removed, ...] = (
    Removed(
        missing(r"thrust/ (?: async/ | future\.h | event\.h )"),
        "CUDA 12.9 was the last with thrust::async: build with it, or use thrust::cuda::par_nosync",
    ),
    Removed(
        rf"""{undeclared("DeviceSpmv GridBarrier(?:Lifetime)?", "cub")}
            | {missing("cub/ (?: device/device_spmv | grid/grid_barrier )")}""",
        "CUDA 12.9 was the last with cub::DeviceSpmv and cub::GridBarrier: build with it, or use "
        "cuSPARSE and cooperative groups",
    ),
    Removed(
        f"{undeclared('TexRefInputIterator', 'cub')} | {missing('cub/iterator/tex_ref_input')}",
        "CUDA 12.9 was the last with cub::TexRefInputIterator: use cub::TexObjInputIterator",
    ),
)
