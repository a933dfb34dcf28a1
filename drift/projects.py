"""The projects whose commands are compared. Their sources are empty, since nothing is compiled."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field

import setuptools

SOURCES = ("a.cpp", "b.c", "k.cu")
_HOPPER = "-gencode=arch=compute_90a,code=sm_90a"


@dataclass(frozen=True)
class Case:
    run: Callable
    """It is given `torch.utils.cpp_extension`, with or without Cupola's overlay."""
    variables: dict = field(default_factory=dict)
    needs_cuda: bool = False


def _setup(kind, sources, *, command=None, variables=None, **options):
    def run(builder):
        make = setuptools.Extension if kind == "Extension" else getattr(builder, kind)
        setuptools.setup(
            name="tiny",
            py_modules=[],
            ext_modules=[make("package.tiny", list(sources), **copy.deepcopy(options))],
            cmdclass={"build_ext": builder.BuildExtension.with_options(**command or {})},
            script_args=["-q", "build_ext"],
        )

    return Case(run, variables or {}, kind == "CUDAExtension")


def _cuda(**options):
    return _setup("CUDAExtension", ["a.cpp", "k.cu"], **options)


def _jit(function, *arguments, needs_cuda=False, **options):
    def run(builder):
        given = copy.deepcopy(arguments)
        getattr(builder, function)("tiny", *given, build_directory="jit", **copy.deepcopy(options))

    return Case(run, needs_cuda=needs_cuda)


CASES = {
    "c++": _setup("CppExtension", ["a.cpp"]),
    "options": _setup(
        "CppExtension",
        ["a.cpp"],
        include_dirs=["include"],
        define_macros=[("ONE", None), ("TEXT", '"a b"')],
        undef_macros=["NDEBUG"],
        extra_compile_args=["-O1", "-fopenmp"],
        libraries=["m"],
        extra_link_args=["-fopenmp"],
    ),
    "variables": _setup(
        "CppExtension",
        ["a.cpp"],
        variables={"CFLAGS": "-DA -pthread", "CPPFLAGS": "-DB", "CXXFLAGS": "-DC", "LDFLAGS": "-s"},
    ),
    "own standard": _setup("CppExtension", ["a.cpp"], extra_compile_args=["-std=c++20"]),
    "old standard": _setup("CppExtension", ["a.cpp"], extra_compile_args=["-std=c++14"]),
    "c file": _setup("CppExtension", ["a.cpp", "b.c"]),
    "no ninja": _setup("CUDAExtension", SOURCES, command={"use_ninja": False}),
    "plain extension": _setup("Extension", ["a.cpp", "b.c"]),
    "limited api": _setup("CppExtension", ["a.cpp"], py_limited_api=True),
    "no abi suffix": _setup("CppExtension", ["a.cpp"], command={"no_python_abi_suffix": True}),
    "cuda": _cuda(extra_compile_args={"cxx": ["-O3"], "nvcc": ["-O3", "--use_fast_math"]}),
    "cuda, limited api": _cuda(py_limited_api=True),
    "named archs": _cuda(variables={"TORCH_CUDA_ARCH_LIST": "Turing;Ampere Ada;Hopper"}),
    "own archs": _cuda(extra_compile_args={"nvcc": [_HOPPER]}),
    "appended archs": _cuda(variables={"NVCC_APPEND_FLAGS": _HOPPER}),
    "dlink": _cuda(dlink=True, extra_compile_args={"nvcc": ["-rdc=true"]}),
    "load": _jit("load", ["a.cpp", "b.c"], extra_cflags=["-O2"], extra_include_paths=["include"]),
    "load, cuda": _jit("load", ["a.cpp", "k.cu"], extra_cuda_cflags=["-O3"], needs_cuda=True),
    "load, own archs": _jit("load", ["k.cu"], extra_cuda_cflags=[_HOPPER], needs_cuda=True),
    "load, library": _jit("load", ["a.cpp"], is_python_module=False, extra_ldflags=["-lm"]),
    "load, program": _jit("load", ["a.cpp"], is_python_module=False, is_standalone=True),
    "load_inline": _jit("load_inline", "void f();", "void f() {}", functions="f", needs_cuda=True),
}
