"""Lists the repairs for torch's macros: those that dispatch on a type, and those that check."""

from __future__ import annotations

from dataclasses import replace

from cupola.compat.repair import Header, Repair, amended
from cupola.compat.repairs.torch.patterns import definition_of, word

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


def _defined(name: str, meaning: str, last: str) -> Repair:
    return Repair(
        f"{name} is defined, as it was up to torch {last}",
        symptom=word(name),
        usage=rf"\b {name} \s* \(",
        unless=definition_of(name),
        prelude=f"#define {name}(...) {meaning}",
    )


REPAIRS = (
    _DISPATCH_ON_TYPE,
    # The type may also reach the macro through a variable, or through a macro of the project's.
    replace(_DISPATCH_ON_TYPE, usage="", unless=_DISPATCH_ON_TYPE.usage),
    _defined("AT_CHECK", "TORCH_CHECK(__VA_ARGS__)", "1.4"),
    _defined("AT_WARN", "TORCH_WARN(__VA_ARGS__)", "1.4"),
    _defined("AT_INDEX_ERROR", "TORCH_CHECK_INDEX(false, __VA_ARGS__)", "1.4"),
)
