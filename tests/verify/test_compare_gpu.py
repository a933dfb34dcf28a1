"""A change in GPU code is named, for SASS and PTX; what cannot change behaviour is not.

nvcc is slow, so one compile carries all the changes, each in a kernel of its own.
"""

import re
import shutil
import subprocess

import pytest

from cupola.model.errors import CupolaError
from cupola.verify.compare import Difference, compare

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")

SOURCE = r"""
#ifdef CHANGED
#define PICK(before, after) after
#else
#define PICK(before, after) before
#endif
#ifdef CLUTTER
namespace tags { struct Tag {}; static constexpr __device__ Tag a{}, b{}, c{}; }
static __device__ int unused = 7;
#endif
extern "C" __device__ int printf(const char*, ...);
__constant__ float scale[2] = {2.f, PICK(3.f, 4.f)};
__device__ int table[4] = {1, 2, PICK(3, 5), 4};
__device__ int ping, pong;
static __device__ int host_only = PICK(1, 2);
__device__ __noinline__ float helper(float x) { return x * x + 1; }

__global__ void body(float* p) { *p += PICK(1.f, 2.f); }
__global__ void wide(double* p) { *p = fma(*p, 1.23456789, PICK(9.87654321, 9.87654322)); }
__global__ void text() { printf(PICK("abc", "abd")); }
__global__ void variable(int* p) { *p = PICK(ping, pong); }
__global__ void __launch_bounds__(PICK(64, 128)) bounded(int* p) { *p = 1; }
__global__ void shared(float* p) {
    __shared__ float s[PICK(64, 128)];
    s[threadIdx.x] = *p;
    __syncthreads();
    *p = s[1];
}
#define STEADY __global__ void steady(float* p, int n) { \
    for (int i = 0; i < n; ++i) p[i] = helper(p[i]) * scale[i & 1] + table[i & 3]; }
#ifdef CLUTTER
STEADY
#endif
namespace {
template <class T> __global__ void hidden(T* p) { if (*p) printf("%d", table[*p]); }
}
#ifndef CLUTTER
STEADY
#endif
void launch(int* p) { hidden<<<1, 1>>>(p); cudaMemcpyFromSymbol(p, host_only, 4); }
"""


@pytest.fixture(scope="module")
def archs():
    """The oldest and the newest that this nvcc has, whose encodings differ most."""
    listed = subprocess.run(["nvcc", "--list-gpu-arch"], capture_output=True, check=True, text=True)
    numbers = [int(name.removeprefix("compute_")) for name in listed.stdout.split()]
    return min(number for number in numbers if number >= 75), max(numbers)


@pytest.fixture(scope="module")
def build(tmp_path_factory, archs):
    old, new = archs
    everything = [f"arch=compute_{old},code=[sm_{old},sm_{new},compute_{old}]"]

    def build(*flags, source=SOURCE, gencode=everything, compress="false"):
        folder = tmp_path_factory.mktemp("cuda")
        (folder / "unit.cu").write_text(source)
        command = ["nvcc", "-c", "-w", "unit.cu", *flags, *(f"-gencode={g}" for g in gencode)]
        command += ["-Xcompiler=-fPIC,-ffunction-sections,-fdata-sections"]
        subprocess.run([*command, "-Xfatbin", f"-compress={compress}"], cwd=folder, check=True)
        return folder / "unit.o"

    return build


@pytest.fixture(scope="module")
def plain(build):
    return build()


@pytest.fixture(scope="module")
def changed(build, plain):
    return compare(plain, build("-DCHANGED", "-DCLUTTER")).differences


PLANTED = [
    "body(float*)",
    "wide(double*)",
    "text()",
    "variable(int*)",
    "bounded(int*)",
    "shared(float*)",
    "scale",
    "table",
    "host_only",
]


@pytest.mark.parametrize("name", PLANTED)
def test_change_is_named_in_every_image(changed, archs, name):
    details = " ".join(each.detail for each in changed if each.name == name)
    assert sorted(re.findall(r"(?:sm|compute)_\d+", details)) == sorted(
        [f"sm_{archs[0]}", f"sm_{archs[1]}", f"compute_{archs[0]}"]
    )


def test_only_what_changed_is_named(changed):
    assert {(each.kind, each.name) for each in changed} == {("GPU code", name) for name in PLANTED}


def test_unused_variables_order_folder_and_debug_information_are_no_difference(build, plain):
    result = compare(plain, build("-DCLUTTER", "-g", "-lineinfo"))
    assert result.differences == ()
    assert (result.kernels, result.initializers) == (9, 1)


def test_the_same_holds_with_optimization_and_separate_compilation(build):
    flags = ["-O2", "-rdc=true"]
    assert compare(build(*flags), build(*flags, "-DCLUTTER")).differences == ()


def test_missing_arch_is_named(build, plain, archs):
    old, new = archs
    fewer = build(gencode=[f"arch=compute_{old},code=[sm_{old},compute_{old}]"])
    assert compare(plain, fewer).differences == (
        Difference("GPU code", f"sm_{new}", "only in the first"),
    )


def test_file_with_no_external_name_is_equal_to_itself_built_elsewhere(build):
    # With no such name to put in the module id, nvcc takes its own process id.
    source = "namespace { __global__ void k() {} struct S { S() { k<<<1, 1>>>(); } } s; }"
    result = compare(build(source=source), build(source=source))
    assert (result.differences, result.kernels) == ((), 1)


def test_equal_machine_code_that_reads_other_variables_is_caught(build, archs):
    # Swapping both the declarations and the uses changes only what the slots point at.
    source = """
        __device__ int %s[8], %s[8];
        __global__ void pick(int** p) { *p = (threadIdx.x ? %s : %s) + blockIdx.x; }
    """
    sass = [f"arch=compute_{archs[0]},code=sm_{archs[0]}"]
    left, right = (build(source=source % tuple(each), gencode=sass) for each in ("abab", "baba"))
    assert [each.name for each in compare(left, right).differences] == ["pick(int**)"]


def test_compressed_image_is_an_error(build):
    unit = build(compress="true")
    with pytest.raises(CupolaError, match="compressed") as caught:
        compare(unit, unit)
    assert "-compress=false" in caught.value.fix
