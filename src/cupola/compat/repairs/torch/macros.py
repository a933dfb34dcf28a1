"""Lists the repairs for torch's macros: those that dispatch on a type, and those that check."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from cupola.compat.repair import Header, Repair, amended
from cupola.compat.repairs.patterns import ARGUMENTS, any_of, provision_of, undeclared

_SCALAR_TYPE_OF_TYPE = """
namespace detail {
template <class Type>
auto scalar_type(const Type& type) -> decltype(type.scalarType()) {
  return type.scalarType();
}
}"""
_DISPATCH_ON_TYPE = Repair(
    "AT_DISPATCH takes the scalar type of tensor.type(), as it did up to torch 2.5",
    symptom="DeprecatedTypeProperties",
    # For example, `AT_DISPATCH_FLOATING_TYPES(input.type(),`.
    usage=r"""\b AT_DISPATCH_\w+ \s* \( [^;{"]{0,200}? \b type \s* \( \s* \) \s* ,""",
    lacks=(Header("ATen/Dispatch.h", r"scalar_type\( \s* const \s+ at::DeprecatedType"),),
    headers=(amended("ATen/Dispatch.h", _SCALAR_TYPE_OF_TYPE),),
)
_CASE = "case type_id: { using scalar_t = type; return __VA_ARGS__(); }"
# The macro's first argument is a scalar type, as in `AT_PRIVATE_CASE_TYPE(at::kFloat,`.
_CASE_WITHOUT_NAME = r"\b AT_PRIVATE_CASE_TYPE \s* \( [\w\s:]* (?: ScalarType:: | \b k[A-Z] )"


def _defined(name: str, last: str, definition: str) -> Repair:
    """`definition` is what follows the name in its `#define`."""
    return Repair(
        f"{name} is defined, as it was up to torch {last}",
        symptom=any_of(name),
        # Many projects have `#define TORCH_CHECK AT_CHECK`, for torch 1.1 alone.
        usage=rf"(?<! TORCH_CHECK\ ) {any_of(name)}",
        unless=provision_of(name),
        prelude=f"#define {name}{definition}",
    )


def _comparisons() -> Iterator[Repair]:
    for kind in ("CHECK", "DCHECK"):
        for test in ("EQ", "NE", "LT", "LE", "GT", "GE", "NOTNULL"):
            name = f"{kind}_{test}"
            # glog and other libraries have macros of these names too.
            repair = _defined(name, "1.12", f" TORCH_{name}")
            yield replace(repair, symptom=undeclared(name), certain=False)


REPAIRS = (
    _DISPATCH_ON_TYPE,
    # The type may also reach the macro through a variable, or through a macro of the project's.
    replace(
        _DISPATCH_ON_TYPE,
        usage=r"AT_DISPATCH_ | detail::scalar_type",
        unless=_DISPATCH_ON_TYPE.usage,
        certain=False,
    ),
    replace(
        _defined(
            "AT_DISPATCH_ALL_TYPES_AND_HALF",
            "2.5",
            "(...) AT_DISPATCH_ALL_TYPES_AND(::c10::ScalarType::Half, __VA_ARGS__)",
        ),
        lacks=(Header("ATen/Dispatch.h", r"define \s+ AT_DISPATCH_ALL_TYPES_AND_HALF\("),),
    ),
    replace(
        _defined("AT_PRIVATE_CASE_TYPE", "1.7", f"(type_id, type, ...) {_CASE}"),
        usage=_CASE_WITHOUT_NAME,
    ),
    replace(
        _defined("AT_PRIVATE_CASE_TYPE", "1.12", f"(name, type_id, type, ...) {_CASE}"),
        usage=rf"(?! {_CASE_WITHOUT_NAME} ) \b AT_PRIVATE_CASE_TYPE \s* \(",
    ),
    _defined("AT_CHECK", "1.4", " TORCH_CHECK"),
    _defined("AT_WARN", "1.4", " TORCH_WARN"),
    _defined("AT_INDEX_ERROR", "1.5", "(...) TORCH_CHECK_INDEX(false, __VA_ARGS__)"),
    _defined("CAFFE2_API", "1.7", " TORCH_API"),
    _defined("TORCH_CUDA_API", "1.7", " TORCH_CUDA_CPP_API"),
    _defined("C10_FALLTHROUGH", "2.2", " [[fallthrough]]"),
    *_comparisons(),
    Repair(
        "AT_ASSERT needs no semicolon after it, as up to torch 1.1",
        symptom=r"expected\ (?: a\ )? . ; .",
        usage=r"\b AT_ASSERTM? (?= \s* \( )",
        # The old macro was a whole `if`, so a semicolon kept it from an `else`.
        unless=rf"""{provision_of("AT_ASSERTM?")}
            | \b [A-Z_]* (?: ASSERT | CHECK ) \w* \( {ARGUMENTS} \) ; \s* else \b""",
        certain=False,
        rewrite="TORCH_INTERNAL_ASSERT",
    ),
)
