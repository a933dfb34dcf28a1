"""Tests the repairs that are made before the failure."""

import pytest
from projects import answering
from repairing import repairs_in

from cupola.compat.kernel_stubs import find_foreign_kernel
from cupola.compat.own_files import OwnFiles

DECLARED = "template <class T> __global__ void fill(T* x);\n"
DEFINED = "template <class T> __global__ void fill(T* x) { *x = 1; }\n"
INSTANTIATED = "template __global__ void fill<float>(float*);\n"
LAUNCHED = "void launch(float* x) { fill<float><<<1, 1>>>(x); }\n"


def test_code_with_its_own_lerp_builds_as_cxx20(project):
    own = "inline __host__ __device__ float lerp(float a, float b, float t) { return 7; }"
    use = answering(
        'lerp(0.f, 1.f, .5f) == 7 && std::lerp(0.f, 1.f, .5f) == .5f ? "own" : "std"',
        '#include <math.h>\n#include "inner/math.cuh"',
    )
    files = {"k.cu": use, "inner/math.cuh": own}
    project.extension(files, 'extra_compile_args=["-std=c++20"]', kind="PyCudaExtension")
    assert list(repairs_in(project.build()).values()) == ["inner/math.cuh:1"]
    assert project.answer() == "own"


def test_a_kernel_template_of_another_file_links(project):
    files = {
        "kernel.cu": DEFINED + INSTANTIATED,
        "launch.cu": answering('"linked"', DECLARED + LAUNCHED),
    }
    built = project.extension(files, kind="PyCudaExtension").build()
    assert (list(repairs_in(built).values()), project.answer()) == (["launch.cu:2"], "linked")
    assert "fill<float>" in project.failure(CUPOLA_REPAIR="0")


@pytest.mark.parametrize(
    ("header", "source", "place"),
    [
        (DECLARED, LAUNCHED, "a.cu:2"),
        (DECLARED, "auto* kernel = &fill<int>;", "a.cu:2"),
        (DECLARED.replace("void", "__launch_bounds__(MAX(1, 2))\nvoid"), LAUNCHED, "a.cu:2"),
        (DECLARED.replace("void", "void __launch_bounds__(MAX(1, 2))"), LAUNCHED, "a.cu:2"),
        (f"{DEFINED}extern {INSTANTIATED}", LAUNCHED, "a.cu:2"),
        (DECLARED, "// fill is launched elsewhere.", ""),
        (DECLARED, LAUNCHED + DEFINED, ""),
        (DECLARED, DEFINED + INSTANTIATED, ""),
        ("__global__ void fill(float* x);", "void launch() { fill<<<1, 1>>>(0); }", ""),
    ],
)
def test_only_a_kernel_template_that_is_used_and_not_defined_is_foreign(
    tmp_path, header, source, place
):
    (tmp_path / "a.h").write_text(header)
    (tmp_path / "a.cu").write_text(f'#include "a.h"\n{source}')
    assert find_foreign_kernel([OwnFiles(tmp_path, []).reached_from(["a.cu"])]) == place
