"""Lists the repairs for torch's functions and types that now have another name or signature."""

from __future__ import annotations

from cupola.compat.repair import Header, Repair, amended
from cupola.compat.repairs.patterns import NO_NAMESPACE, OBJECT, any_of, provision_of

_STANDARD_IN_GUTS = """add_lvalue_reference_t array bool_constant common_type_t conditional_t
    conjunction decay_t disjunction enable_if_t get index_sequence(?:_for)? integer_sequence
    make_(?:index|integer)_sequence make_unique negation remove_(?:const|cv|pointer|reference)_t
    to_string void_t"""
_STANDARD_IN_C10 = """bad_variant_access get get_if holds_alternative invoke_result(?:_t)? monostate
    in_place(?:_index|_type)?(?:_t)? variant(?:_size|_alternative)?(?:_t|_v)? visit"""
_GAINED_AN_ARGUMENT = "grid_sampler(?:_[23]d)?(?:_backward)? (?:_log)?_softmax_backward_data"
_AS_VARIABLE = """
namespace torch::autograd {
inline Variable& as_variable_ref(Variable& tensor) { return tensor; }
inline const Variable& as_variable_ref(const Variable& tensor) { return tensor; }
}"""
_GIL_GUARDS = """
using AutoGIL = pybind11::gil_scoped_acquire;
using AutoNoGIL = pybind11::gil_scoped_release;"""


def _in_guts(names: str, *, certain: bool) -> Repair:
    return Repair(
        "c10::guts takes its copies of the standard library from std",
        symptom=any_of("guts"),
        usage=rf"\b (?: c10 | at ) :: guts :: (?= {any_of(names)} )",
        certain=certain,
        rewrite="std::",
    )


REPAIRS = (
    _in_guts(_STANDARD_IN_GUTS, certain=True),
    # Torch 2.4 still has these.
    _in_guts("apply invoke", certain=False),
    Repair(
        "c10::variant and its like are taken from std, which took their place in torch 2.2",
        symptom=any_of(_STANDARD_IN_C10),
        usage=rf"\b c10 :: (?= {any_of(_STANDARD_IN_C10)} )",
        rewrite="std::",
        prelude="#include <variant>",
    ),
    Repair(
        "torch::make_unique is taken from std, which took its place in torch 2.2",
        symptom=any_of("make_unique"),
        usage=r"\b torch :: (?= make_unique \b )",
        rewrite="std::",
    ),
    Repair(
        "torch::jit::RegisterOperators registers plain functions, as it did up to torch 1.3",
        symptom=any_of("RegisterOperators op"),
        # The class of that name which is left takes a list, and has no `op`.
        usage=r"""\b torch :: jit :: RegisterOperators
                  (?= \s* (?: \w+ \s* )? \( \s* (?: " | \) \s* \. \s* op \b ) )""",
        rewrite="torch::RegisterOperators",
    ),
    Repair(
        "torch::linalg::NAME is at::linalg_NAME, to which it led up to torch 2.5",
        symptom=f"{any_of('linalg')} | {NO_NAMESPACE}",
        # pinv had another default, and some `_out` functions had another order of arguments.
        usage=r"\b torch :: linalg :: (?: linalg_ )? (?! linalg_ | pinv \b | \w+_out \b ) (?= \w )",
        lacks=(Header("torch/linalg.h"),),
        rewrite="at::linalg_",
    ),
    Repair(
        "at::Type is what tensor.type() returns, as it was in torch 1.0",
        symptom=r"\b (?: at | c10 ) :: Type \b",
        usage=r"\b (?: at | torch ) :: Type (?= \s* (?: const \s* )? [&*] )",
        # The name now leads to TorchScript's types.
        certain=False,
        rewrite="at::DeprecatedTypeProperties",
    ),
    Repair(
        "toType(other.type()) is type_as(other), as it was up to torch 1.2",
        symptom=any_of("DeprecatedTypeProperties"),
        usage=r"\b toType \s* \( \s* ( [\w.\[\]]+ ) \. type \( \) \s* \)",
        rewrite=r"type_as(\1)",
    ),
    Repair(
        "is_variable() tells whether autograd is in use, as it did up to torch 2.13",
        symptom=any_of("is_variable"),
        usage=rf"( {OBJECT} ) \. is_variable \( \)",
        unless=r"\b bool \s+ is_variable \b",
        lacks=(Header("ATen/core/TensorBody.h", r"\b is_variable \("),),
        rewrite=r"(static_cast<void>(\1), !::at::impl::variable_excluded_from_dispatch())",
    ),
    Repair(
        "as_variable_ref returns its tensor, as it did up to torch 1.5",
        symptom=any_of("as_variable_ref"),
        usage=any_of("as_variable_ref"),
        unless=r"& \s* as_variable_ref \b",
        headers=(amended("torch/csrc/autograd/variable.h", _AS_VARIABLE),),
    ),
    Repair(
        "AutoGIL and AutoNoGIL are pybind11's guards, which took their place in torch 2.2",
        symptom=any_of("AutoGIL AutoNoGIL"),
        usage=any_of("AutoGIL AutoNoGIL"),
        unless=provision_of("AutoGIL AutoNoGIL"),
        headers=(amended("pybind11/pybind11.h", _GIL_GUARDS),),
    ),
    Repair(
        "the current stream is taken from c10::cuda, since torch's Context no longer has it",
        symptom=any_of("getCurrentCUDAStream"),
        usage=r"\b (?: at :: )? globalContext \( \) \s* \. \s* getCurrentCUDAStream \( \)",
        rewrite="c10::cuda::getCurrentCUDAStream()",
        headers=(amended("ATen/Context.h", "#include <c10/cuda/CUDAStream.h>"),),
    ),
    Repair(
        "grid_sampler and softmax's gradients take the arguments that they took up to torch 1.10",
        symptom=rf"{any_of(_GAINED_AN_ARGUMENT)} | too\ few\ arguments | Tensor .* ScalarType",
        usage=rf"\b (?: at | torch ) :: {any_of(_GAINED_AN_ARGUMENT)}",
        certain=False,
        shims="torch_operators",
    ),
)
