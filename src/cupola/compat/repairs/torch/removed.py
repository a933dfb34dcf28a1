"""Lists what torch has removed, and no repair can bring back with the meaning that it had."""

from __future__ import annotations

from cupola.compat.repair import Removed
from cupola.compat.repairs.patterns import QUOTE, any_of, missing, undeclared

_TORCH = "(?: at | torch | c10 ) (?: ::cuda | ::Tensor )?"

# Each row has an operator, the last torch that had it, and the nearest that torch has now.
_OPERATORS = (
    ("gesv", "1.0", "at::linalg_solve, which takes the matrix first"),
    ("btrifact", "1.0", "at::linalg_lu_factor"),
    ("gels", "1.1", "at::linalg_lstsq, which takes the matrix first"),
    ("rfft", "1.7", "at::fft_rfftn, which returns complex numbers"),
    ("irfft", "1.7", "at::fft_irfftn, which takes complex numbers"),
    ("ifft", "1.7", "at::fft_ifftn, which takes complex numbers"),
    ("thnn_conv2d_forward", "1.9", "at::convolution"),
    ("thnn_conv_depthwise2d", "1.9", "at::convolution"),
    ("cudnn_convolution_backward", "1.10", "at::convolution_backward"),
    ("cudnn_convolution_backward_input", "1.10", "at::convolution_backward"),
    ("cudnn_convolution_backward_weight", "1.10", "at::convolution_backward"),
    ("solve", "1.11", "at::linalg_solve, which takes the matrix first"),
    ("eig", "1.12", "at::linalg_eig, which returns complex numbers"),
    ("lstsq", "1.12", "at::linalg_lstsq, which takes the matrix first"),
    ("matrix_rank", "1.12", "at::linalg_matrix_rank"),
    ("symeig", "1.13", "at::linalg_eigh, which reads the lower triangle by default"),
    ("cholesky", "2.13", "at::linalg_cholesky"),
    ("qr", "2.13", "at::linalg_qr"),
)


def _removed(symptom: str, what: str, last: str, successor: str) -> Removed:
    return Removed(
        symptom, f"torch {last} was the last with {what}: use that torch, or {successor}"
    )


def _member_of_torch(names: str, owner: str = _TORCH) -> str:
    """Matches the error for a name that is missing, unless it is the project's own."""
    return (
        rf"^ (?= .* {QUOTE} (?: (?: const | class ) \  )* {owner} \b ) {undeclared(names, owner)}"
    )


REMOVED = (
    _removed(
        any_of(
            r"TH(?:C|Cuda)?(?:Float|Double|Half|Byte|Char|Short|Int|Long)?(?:Tensor|Storage)(?:_\w+)?"
        ),
        "TH's tensors, such as THCudaTensor",
        "1.10",
        "port the code to at::Tensor",
    ),
    _removed(
        undeclared("CUDAGenerator CPUGenerator", _TORCH),
        "generators that are passed by pointer",
        "1.5",
        "port the code to at::Generator",
    ),
    _removed(
        undeclared("CUDA_tensor_apply[134]", _TORCH),
        "CUDA_tensor_apply for other than two tensors",
        "1.5",
        "port the code to at::native::gpu_kernel",
    ),
    _removed(
        missing(r"ATen/cpu/vec256/"), "at::vec256", "1.9", "port the code to at::vec::Vectorized"
    ),
    _removed(
        missing("ATen/LegacyTHFunctions"),
        "ATen's wrappers around TH",
        "1.9",
        "call the operators of the same names in at::",
    ),
    _removed(
        missing(r"(?: THC? | THC?U?NN ) / \w+"),
        "any of TH's and THC's own algorithms",
        "1.10",
        "port the code to ATen",
    ),
    _removed(
        missing(r"ATen/ (?: core/ )? (?: Dimname | NamedTensor ) \.h")
        + f"| {_member_of_torch('Dimname DimnameList')}",
        "named tensors",
        "2.12",
        "give dimensions by number",
    ),
    _removed(
        _member_of_torch("tensor zeros ones", "at::DeprecatedTypeProperties"),
        "factories on tensor.type()",
        "0.4",
        "write at::zeros(sizes, tensor.options()) and the like",
    ),
    _removed(
        rf"{any_of('zeros ones empty full')} \( at::DeprecatedTypeProperties",
        "factories that take a type first",
        "0.4",
        "write at::zeros(sizes, options) and the like",
    ),
    *(
        _removed(_member_of_torch(name), f"at::{name}", last, f"call {successor}")
        for name, last, successor in _OPERATORS
    ),
)
