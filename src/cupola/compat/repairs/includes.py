"""Lists the repairs for headers that others used to bring along, and no longer do."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from cupola.compat.repair import Header, Repair, forwarded
from cupola.compat.repairs.patterns import NO_NAMESPACE, any_of, missing, undeclared

# In C++ these are included as <cmath> and so on, since <math.h> adds overloads of its own.
_C = {
    "assert": "assert",
    "ctype": "isalnum isalpha isdigit islower isprint isspace isupper tolower toupper",
    "errno": "errno",
    "float": r"(?:FLT|DBL|LDBL)_(?:MAX|MIN|EPSILON|DIG|MANT_DIG)",
    "inttypes": r"PRI[diux]\d+",
    "limits": r"U?(?:CHAR|SHRT|INT|LONG|LLONG)_(?:MAX|MIN) CHAR_BIT",
    "math": r"""(?:sqrt|pow|exp|log|log2|floor|ceil|round|fabs|fmin|fmax|fmod|sin|cos|tanh?|atan2)f?
        isnan isinf isfinite M_PI INFINITY NAN""",
    "stdarg": "va_list va_start va_end",
    "stddef": "size_t ptrdiff_t offsetof max_align_t",
    "stdint": r"u?int(?:_fast|_least)?\d+_t u?int(?:ptr|max)_t U?INT\d+_(?:MAX|MIN|C) SIZE_MAX",
    "stdio": "(?:f|s|sn)?printf f?puts sscanf fopen fflush FILE stderr stdout",
    "stdlib": "malloc calloc realloc free exit abort getenv ato[ifl] s?rand qsort EXIT_FAILURE",
    "string": "mem(?:cpy|set|move|cmp) str(?:len|n?cmp|n?cpy|cat|r?chr|str|error)",
    "time": "clock clock_t time time_t CLOCKS_PER_SEC",
}
_CXX = {
    "algorithm": """(?:stable_|partial_)?sort nth_element (?:all|any|none)_of for_each transform
        (?:find|count|copy|remove|replace)(?:_if)? (?:copy|fill)_n fill generate unique reverse
        (?:min|max|minmax)_element min max clamp (?:lower|upper)_bound binary_search
        (?:random_)?shuffle (?:make|push|pop)_heap set_(?:union|intersection|difference)""",
    "array": "array",
    "atomic": "atomic",
    "bitset": "bitset",
    "chrono": "chrono",
    "complex": "complex",
    "condition_variable": "condition_variable",
    "deque": "deque",
    "fstream": "(?:basic_)?[io]?fstream",
    "functional": "function bind placeholders reference_wrapper",
    "iomanip": "setw setprecision setfill",
    "iostream": "cout cerr cin clog endl (?:basic_)?[io]stream",
    "iterator": "(?:back_)?inserter [io]stream_iterator",
    "limits": "numeric_limits",
    "list": "list",
    "map": "(?:multi)?map",
    "memory": "(?:unique|shared|weak)_ptr make_(?:unique|shared)",
    "mutex": "(?:recursive_)?mutex lock_guard unique_lock once_flag call_once",
    "numeric": "accumulate iota partial_sum inner_product",
    "optional": "optional nullopt",
    "queue": "(?:priority_)?queue",
    "random": r"mt19937(?:_64)? random_device default_random_engine \w+_distribution",
    "set": "(?:multi)?set",
    "sstream": "(?:__cxx11::)?(?:basic_)?[io]?stringstream",
    "stack": "stack",
    "stdexcept": "(?:runtime|logic|length|domain|overflow)_error invalid_argument out_of_range",
    "string": "string to_string sto[ifdl]",
    "string_view": "string_view",
    "thread": "thread this_thread",
    "tuple": "tuple make_tuple tie",
    "type_traits": r"is_(?:same|integral|floating_point)(?:_v)? (?:enable_if|conditional)(?:_t)?",
    "unordered_map": "unordered_map",
    "unordered_set": "unordered_set",
    "utility": "exchange pair make_pair as_const",
    "variant": "variant",
    "vector": "vector",
}
_THRUST = {
    "adjacent_difference": "adjacent_difference",
    "binary_search": "binary_search (?:lower|upper)_bound equal_range",
    "copy": "copy(?:_if|_n)?",
    "count": "count(?:_if)?",
    "device_free": "device_free",
    "device_malloc": "device_malloc",
    "device_malloc_allocator": "device_malloc_allocator",
    "device_ptr": "device_ptr device_pointer_cast",
    "device_vector": "device_vector",
    "distance": "distance",
    "equal": "equal",
    "execution_policy": "device host seq cuda::par",
    "extrema": "(?:min|max|minmax)_element min max",
    "fill": "fill(?:_n)?",
    "find": "find(?:_if)?",
    "for_each": "for_each(?:_n)?",
    "functional": "plus minus multiplies maximum minimum equal_to greater less placeholders",
    "gather": "gather(?:_if)?",
    "generate": "generate(?:_n)?",
    "host_vector": "host_vector",
    "inner_product": "inner_product",
    **{
        f"iterator/{kind}_iterator": f"(?:make_)?{kind}_iterator"
        for kind in (
            "constant",
            "counting",
            "discard",
            "permutation",
            "reverse",
            "transform",
            "zip",
        )
    },
    "logical": "(?:all|any|none)_of",
    "merge": "merge(?:_by_key)?",
    "pair": "pair make_pair",
    "partition": "(?:stable_)?partition(?:_copy)?",
    "reduce": "reduce(?:_by_key)?",
    "remove": "remove(?:_copy)?(?:_if)?",
    "replace": "replace(?:_copy)?(?:_if)?",
    "reverse": "reverse(?:_copy)?",
    "scan": "(?:in|ex)clusive_scan(?:_by_key)?",
    "scatter": "scatter(?:_if)?",
    "sequence": "sequence",
    "set_operations": "set_(?:union|intersection|difference)(?:_by_key)?",
    "sort": "(?:stable_)?sort(?:_by_key)? is_sorted",
    "swap": "swap",
    "system_error": "system_error",
    "tabulate": "tabulate",
    "transform": "transform(?:_if)?",
    "transform_reduce": "transform_reduce",
    "transform_scan": "transform_(?:in|ex)clusive_scan",
    "tuple": "tuple make_tuple tie get",
    "unique": "unique(?:_by_key)?(?:_copy)?",
}
_OTHERS = {
    "cublas_v2.h": "cublas(?:Handle|Status)_t",
    "cuda.h": "CUDA_VERSION CUresult",
    "cuda_bf16.h": "(?:__)?nv_bfloat162?",
    "cuda_fp16.h": "(?:__)?half2? __float2half __half2float",
    "cuda_runtime_api.h": "__host__ __device__ cudaStream_t cudaError_t",
    "curand_kernel.h": r"curandState\w*",
    "cusparse.h": "cusparse(?:Handle|Status)_t",
    "omp.h": r"omp_[gs]et_\w+",
    "sys/time.h": "gettimeofday",
    "unistd.h": "getpid u?sleep ssize_t",
}
_NO_CUB = undeclared(r"(?:Block|Warp|Device)[A-Z]\w+", "cub") + f"| {NO_NAMESPACE}"


def _including(header: str, symptom: str, prelude: str = "") -> Repair:
    note = f"<{header}> is included, which other headers no longer bring along"
    return Repair(note, symptom, certain=False, prelude=prelude or f"#include <{header}>")


def _standard() -> Iterator[Repair]:
    for name, names in _C.items():
        prelude = f"#ifdef __cplusplus\n#include <c{name}>\n#else\n#include <{name}.h>\n#endif"
        yield _including(f"c{name}", undeclared(names), prelude)
    for name, names in _CXX.items():
        repair = _including(name, undeclared(names))
        # Such a plain word as `list` may be anything, unless it is taken from std.
        usage = rf"\bstd \s* :: \s* {any_of(names)} | \busing \s+ namespace \s+ std\b"
        yield replace(repair, usage=usage)
        if name in ("chrono", "thread", "functional"):
            yield replace(repair, symptom=NO_NAMESPACE, usage=usage, only_at_errors=True)


def _thrust() -> Iterator[Repair]:
    for name, names in _THRUST.items():
        header = f"thrust/{name}.h"
        symptom = f"{undeclared(names.replace('cuda::', ''), 'thrust')} | {NO_NAMESPACE}"
        usage = rf"\bthrust \s* :: \s* {any_of(names)}"
        repair = _including(header, symptom)
        yield replace(repair, usage=usage, has=(Header(header),))


REPAIRS: tuple[Repair, ...] = (
    *_standard(),
    # For an enum's missing base type, gcc reports nothing but bad syntax.
    replace(
        _including("cstdint", "nested-name-specifier | expected"),
        usage=r"\benum \b [\w\s]* : \s* (?: std:: )? u?int\d+_t \b",
        only_at_errors=True,
    ),
    *_thrust(),
    replace(
        _including("cub/cub.cuh", _NO_CUB),
        usage=r"\bcub \s* :: \s* (?: Block | Warp | Device ) [A-Z]",
        only_at_errors=True,
    ),
    *(
        replace(_including(header, undeclared(names)), has=(Header(header),))
        for header, names in _OTHERS.items()
    ),
    Repair(
        "<xlocale.h> is <locale.h>, as it has been since glibc 2.26",
        symptom=missing(r"xlocale\.h"),
        headers=(forwarded("xlocale.h", "locale.h"),),
    ),
)
