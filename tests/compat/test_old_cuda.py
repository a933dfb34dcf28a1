"""Tests the repairs for what CUDA, thrust and CUB have removed or changed."""

from projects import ROOT, answering, needs_gpu, require, run
from repairing import repairs_in

from cupola.compat.repairs import fix_for_removed
from cupola.engine.diagnosis import error_lines

OWN_FUNCTIONS = """\
#include <cuda_fp16.h>
#if __CUDA_ARCH__ < 600
__device__ inline double atomicAdd(double* to, double x) { return *to += x; }
#endif
#if __CUDA_ARCH__ < 700
__device__ inline half
atomicAdd(half* to, half x) { return x; }
#endif
namespace own { __device__ inline double atomicAdd(double* to, double) { return *to; } }
__device__ inline half __hmax(half a, half b) { return __hgt(a, b) ? a : b; }
"""
RUNTIME = """\
#include <math_functions.hpp>
#include <texture_fetch_functions.h>
#include <nvToolsExt.h>
#include <cudaTypedefs.h>
#include "own.h"
__global__ void kernel(double* x, half* h) {
  atomicAdd(x, own::atomicAdd(x, 1));
  atomicAdd(h, __hmax(h[1], h[2]));
}
struct Own { int clockRate = 7; };
int rates(cudaDeviceProp* all) { return (int)all[0].clockRate + all->memoryClockRate; }
void managed(void* memory, cudaGraph_t graph, size_t* count) {
  cudaMemAdvise(memory, 8, cudaMemAdviseSetReadMostly, 0);
  cudaMemPrefetchAsync(memory, 8, cudaCpuDeviceId);
  cudaGraphGetEdges(graph, nullptr, nullptr, count);
}
using Created = decltype(cuCtxCreate(nullptr, 0, 0));
PFN_cuTensorMapEncodeTiled encode;
#if __CUDACC_VER__ < 90000
#error
#endif
namespace at::cuda { inline int getCurrentDevice() { return 0; } }
namespace cuda {}
using namespace at;
int device = cuda::getCurrentDevice();
bool is_right = Own().clockRate == 7 && cudaThreadSynchronize == cudaDeviceSynchronize;
"""
CCCL = """\
#include <cub/warp/warp_reduce.cuh>
#include <cub/iterator/transform_input_iterator.cuh>
#include <thrust/limits.h>
#include <thrust/optional.h>
#include <thrust/system/cuda/experimental/pinned_allocator.h>
#include <memory>
#include <string>
struct Half : thrust::unary_function<int, double> {
  __host__ __device__ result_type operator()(argument_type x) const { return x / 2.0; }
};
struct Odd : thrust::unary_function<int, bool> {
  __host__ __device__ bool operator()(int x) const { return x % 2; }
};
__global__ void peak(float* x) {
  __shared__ cub::WarpReduce<float>::TempStorage room;
  x[cub::LaneId()] = cub::WarpReduce<float>(room).Reduce(x[cub::LaneMaskLt()], cub::Max());
  cub::CTA_SYNC();
}
template <class Value> struct Held {};
using HeldPair = Held<thrust::pair<int, int>>;
std::shared_ptr<HeldPair> held = std::make_unique<HeldPair>();
int* pinned() { return thrust::cuda::experimental::pinned_allocator<int>().allocate(2); }
template <class... Values> std::string listed(Values... values) {
  return ((std::to_string(int(values * 10)) + " ") + ...);
}
cub::CountingInputIterator<int> from_five(5);
cub::TransformInputIterator<int, Half, decltype(from_five)> halves(from_five, Half());
thrust::tuple<int, int> both(3, 4);
std::string text = listed(
    cub::Sum()(cub::Max()(40, 7), cub::Min()(2, 9)), halves[2],
    cub::ConstantInputIterator<int>(6)[9], cub::DivideAndRoundUp(7, 2), CUB_ROUND_UP_NEAREST(7, 4),
    CUB_MIN(1, 2), int(cub::Int2Type<9>::VALUE), cub::FpLimits<float>::Lowest() < -1e38,
    thrust::identity<int>()(2.5), thrust::not1(Odd())(3), thrust::numeric_limits<short>::digits,
    thrust::optional<int>(thrust::nullopt).value_or(5), both.get<1>(),
    *thrust::make_reverse_iterator(from_five));
"""
ON_GPU = """\
#include <thrust/device_vector.h>
#include <string>
#if __CUDA_ARCH__ < 600
__device__ double atomicAdd(double* to, double x) { return *to += x; }
#endif
__global__ void sums(double* out) {
  atomicAdd(out, threadIdx.x);
  atomicAdd(out + 2, 0.5);
}
std::string values() {
  double* out;
  cudaMallocManaged(&out, 32);
  cudaMemset(out, 0, 32);
  int status = cudaMemAdvise(out, 32, cudaMemAdviseSetPreferredLocation, 0);
  status += cudaMemPrefetchAsync(out, 32, 0);
  sums<<<1, 32>>>(out);
  status += cudaMemPrefetchAsync(out, 32, cudaCpuDeviceId, 0);
  status += cudaThreadSynchronize();
  cudaDeviceProp device;
  int rate;
  cudaGetDeviceProperties(&device, 0);
  cudaDeviceGetAttribute(&rate, cudaDevAttrClockRate, 0);
  auto twice = [] __device__ (double x) { return 2 * x; };
  int total = thrust::transform_reduce(thrust::device, out, out + 3, twice, 0., thrust::plus<>());
  return std::to_string(status) + " " + std::to_string(total) + " "
      + std::to_string(rate > 0 && device.clockRate == rate);
}
std::string text;
"""
GONE = {
    "texture<float, 2> image;": "CUDA 11.8",
    "int a = cusparseScsrmm(0);": "CUDA 10.2",
    "int b = cusparseDcsrsv2_solve(0);": "CUDA 11.8",
    "int c = cudaPointerAttributes().memoryType;": "CUDA 10.2",
    "int d = cudaLaunchCooperativeKernelMultiDevice(0);": "CUDA 12.9",
    "int e = cudnnGetConvolutionForwardAlgorithm(0);": "cuDNN 7",
    "namespace cub {} cub::GridBarrier f;": "CUDA 12.9",
    "__device__ int next(int x) { return __shfl_down(x, 1); }": "sm_62",
    "int g = PyUnicode_GET_SIZE(0);": "Python 3.11",
    "int h = PyString_FromString(0);": "Python 2",
    "int i = PyArray_FromDims(0);": "NumPy 1.17",
}
# From 2.42, glibc declares rsqrt like this, and from 2.41 sinpi.
NEW_GLIBC = """\
#include_next <bits/mathcalls.h>
__MATHCALL (rsqrt,, (_Mdouble_ __x));
__MATHCALL (sinpi,, (_Mdouble_ __x));
"""


def cuda_project(project, source, expression, nvcc=(), **files):
    files = {"a.cu": answering(expression, source), **files}
    options = f'extra_compile_args={{"nvcc": {list(nvcc)}}}'
    return project.extension(files, options, kind="PyCudaExtension")


def lines_repaired(built):
    return sorted(repairs_in(built).values())


def test_what_cuda_removed_from_its_runtime_or_added_to_its_intrinsics_is_repaired(project):
    cuda_project(project, RUNTIME, 'is_right ? "right" : ""', **{"own.h": OWN_FUNCTIONS})
    assert set(lines_repaired(project.build())) == {
        *(f"a.cu:{line}" for line in (1, 11, 13, 17, 18, 19, 25, 26)),
        *(f"own.h:{line}" for line in (3, 7, 10)),
    }
    assert project.answer() == "right"


def test_a_project_that_has_masks_under_a_test_of_cudas_version_gets_them(project):
    source = """\
#if CUDA_VERSION >= 9000
#define __shfl_down(x, step) __shfl_down_sync(~0u, x, step)
#endif
__global__ void kernel(int* x) { *x = __shfl_down(*x, 1); }"""
    assert lines_repaired(cuda_project(project, source, '""').build()) == ["a.cu:1"]


def test_what_cccl_3_removed_gives_the_values_that_it_gave(project):
    cuda_project(project, CCCL, "text.c_str()", ["-std=c++17"]).build()
    assert project.answer() == "420 30 60 40 80 10 90 10 20 0 150 50 40 40"


def test_a_projects_own_atomic_add_is_kept_for_a_gpu_that_needs_it(project):
    toolkit = ROOT / ".toolchains/cuda12"
    require(str(toolkit / "bin/nvcc"))
    source = OWN_FUNCTIONS.split("#endif")[0].replace("#include <cuda_fp16.h>", "")
    source += "#endif\n__global__ void kernel(double* x) { atomicAdd(x, 1.); }"
    built = cuda_project(project, source, '""').build(CUDA_HOME=toolkit, CUPOLA_ARCHS="5.0")
    assert lines_repaired(built) == ["a.cu:3"]


def test_cudas_math_is_used_beside_a_glibc_that_has_the_same_names(project):
    source = "#include <cmath>\n__global__ void kernel(float* x) { *x = rsqrtf(*x) + sinpi(*x); }"
    expression = 'rsqrt(4.0) == 0.5 && sinpi(0.5) == 1 && std::sin(0.5) < 0.5 ? "right" : ""'
    files = {"glibc/bits/mathcalls.h": NEW_GLIBC}
    built = cuda_project(project, source, expression, ["-isystem", "glibc"], **files).build()
    assert (len(repairs_in(built)), project.answer()) == (1, "right")


def test_the_toolkits_cub_takes_the_place_of_an_old_copy_that_clashes(project):
    source = '#include <cub/util_debug.cuh>\n#include "third_party/cub/version.cuh"'
    old = "namespace cub { inline int Debug(cudaError_t, const char*, int) { return 0; } }\n"
    files = {"third_party/cub/version.cuh": old + 'int old = cub::Debug(cudaSuccess, "", 0);'}
    built = cuda_project(project, source, 'CUB_VERSION > 300000 ? "new" : ""', **files).build()
    assert (lines_repaired(built), project.answer()) == (["a.cu:2"], "new")


def test_what_no_repair_covers_names_the_last_release_that_had_it(tmp_path, cuda):
    (tmp_path / "a.cu").write_text("\n".join(GONE))
    argv = [cuda.nvcc, "-ptx", "a.cu"]
    errors = error_lines(run(argv, tmp_path, check=False).output)
    for line, release in enumerate(GONE.values(), 1):
        assert release in fix_for_removed([each for each in errors if f"a.cu({line})" in each])


@needs_gpu
def test_repaired_kernels_compute_what_they_did(project):
    cuda_project(project, ON_GPU, "(text = values()).c_str()", ["--extended-lambda"])
    project.build(CUPOLA_ARCHS=None)
    assert project.answer() == f"0 {2 * (sum(range(32)) + 16)} 1"
