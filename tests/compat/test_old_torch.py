"""Code for old releases of torch builds with today's, and computes what it did."""

import subprocess
from pathlib import Path

import pytest
from projects import ROOT, answering, needs_gpu, require
from repairing import repairs_in

from cupola.compat.repairs import fix_for_removed
from cupola.compat.repairs.torch.headers import MOVED
from cupola.engine.diagnosis import error_lines
from cupola.probe.torch import find_torch

SOURCES = Path(__file__).with_name("old_torch")
ASK = "import torch, tiny; print(tiny.answer())"


@pytest.mark.parametrize(
    ("name", "kind"), [("host.cpp", "CppExtension"), ("device.cu", "CUDAExtension")]
)
def test_old_code_is_repaired_stays_lean_and_computes_what_it_did(project, name, kind):
    files = {name: (SOURCES / name).read_text()}
    built = project.extension(files, 'extra_compile_args=["-O0"]', kind=kind).build()
    assert (built.report.repaired, built.report.lean, built.report.fell_back) == (1, 1, 0)
    assert project.python("-c", ASK).last_line == "right"


@needs_gpu
def test_thcs_memory_streams_and_blas_compute_what_they_did(project):
    files = {"device.cu": (SOURCES / "device.cu").read_text()}
    project.extension(files, kind="CUDAExtension").build(CUPOLA_ARCHS=None)
    assert project.python("-c", ASK, WITH_GPU="1").last_line == "right"


MOCK = {
    "ATen/Dispatch.h": """
        #include <c10/core/ScalarType.h>
        #define TORCH_CHECK(...)
        namespace at { struct DeprecatedTypeProperties { int scalarType() const { return 1; } }; }
        namespace detail { inline int scalar_type(int type) { return type; } }
        #define AT_DISPATCH_ALL_TYPES(type) (::detail::scalar_type(type) ? "right" : "wrong")""",
    "c10/core/ScalarType.h": "namespace c10 {}",
    "c10/util/Optional.h": "namespace c10 { template <class T> using optional = T; }",
    "c10/util/string_view.h": "",
    "THC/THCAtomics.cuh": "#include <ATen/cuda/Atomic.cuh>",
    "ATen/cuda/Atomic.cuh": "",
    "c10/cuda/CUDAStream.h": "namespace at::cuda { inline void getCurrentCUDAStream() {} }",
}


@pytest.mark.parametrize(
    ("statement", "type_", "note"),
    [
        ("AT_CHECK(true)", "1", "AT_CHECK is defined"),
        ("at::DeprecatedTypeProperties kept", "kept", "AT_DISPATCH takes"),
        ("c10::optional<int> one = 1", "one", "c10::optional"),
        ("at::cuda::getCurrentCUDAStream()", "1", "<c10/cuda/CUDAStream.h> comes"),
    ],
)
def test_a_file_gets_the_repair_that_it_needs_and_no_other(small_torch, statement, type_, note):
    small_torch.write({small_torch.torch / "include" / name: text for name, text in MOCK.items()})
    headers = "".join(f"#include <{each}>\n" for each in ("ATen/Dispatch.h", "THC/THCAtomics.cuh"))
    source = answering(f"[] {{ {statement}; return AT_DISPATCH_ALL_TYPES({type_}); }}()", headers)
    built = small_torch.extension({"a.cpp": source}, kind="CppExtension").build()
    assert [each[: len(note)] for each in repairs_in(built)] == [note]
    assert small_torch.answer() == "right"


def test_each_moved_header_leads_to_one_that_is_there():
    oldest = ROOT / ".toolchains/torch2.4/torch"
    for root in filter(Path.is_dir, (find_torch().root, oldest)):
        successors = [successor for _, _, successor in MOVED if "/" in successor]
        assert [each for each in successors if not (root / "include" / each).is_file()] == []


REMOVED = {
    "THCudaTensor* a;": "torch 1.10 was the last with TH's tensors",
    "auto b = at::symeig(1);": "torch 1.13 was the last with at::symeig",
    "auto c = at::Tensor().qr();": "torch 2.13 was the last with at::qr",
    "auto d = at::DeprecatedTypeProperties().tensor();": "torch 0.4 was the last with factories",
    "at::Dimname* e;": "torch 2.12 was the last with named tensors",
    "auto f = at::cuda::CUDA_tensor_apply3(1);": "torch 1.5 was the last with CUDA_tensor_apply",
    "auto g = solve(1);": "",
    "auto h = own::qr(1);": "",
    "#include <THC/THCSortUtils.cuh>": "torch 1.10 was the last with any of TH's",
}
DECLARED = """namespace own {}
namespace at { class Tensor {}; class DeprecatedTypeProperties {}; namespace cuda {} }
"""


@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
def test_what_no_repair_covers_names_the_last_torch_that_had_it(compiler):
    command = [require(compiler), "-fsyntax-only", "-xc++", "-"]
    for code, advice in REMOVED.items():
        done = subprocess.run(
            command, input=DECLARED + code, capture_output=True, text=True, check=False
        )
        errors = error_lines(done.stderr)
        assert errors
        fix = fix_for_removed(errors)
        assert fix.startswith(advice) if advice else not fix, errors


def test_a_factory_that_is_given_a_type_first_names_the_last_torch_that_took_it():
    code = f"{DECLARED}void zeros(), zeros(int);"
    code += "void f(at::DeprecatedTypeProperties& type) { zeros(type, 1); }"
    command = [require("g++"), "-fsyntax-only", "-xc++", "-"]
    done = subprocess.run(command, input=code, capture_output=True, text=True, check=False)
    assert fix_for_removed(error_lines(done.stderr)).startswith("torch 0.4 was the last")
