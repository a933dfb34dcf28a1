"""Names that `torch.utils.cpp_extension` and `torch._C` have lost."""

import importlib
import sys

import packaging.version  # noqa: F401

BUILD_SPLIT_CUDA = False
NO_PYBIND11_TAG = None
"""Scripts, like torch's own builder, define no macro for a tag that is None."""


def abi_flags() -> list[str]:
    is_new = sys.modules["torch"]._C._GLIBCXX_USE_CXX11_ABI
    return [f"-D_GLIBCXX_USE_CXX11_ABI={int(is_new)}"]


def check_compiler_abi_compatibility(compiler: str) -> bool:
    builder = importlib.import_module("torch.utils.cpp_extension")
    return bool(builder.get_compiler_abi_compatibility_and_version(compiler)[0])
