// Uses, at once, what torch has removed from the side of CUDA. `answer` lists what is wrong.
// What needs a GPU is checked if WITH_GPU is set.
#include <ATen/cuda/CUDAApplyUtils.cuh>
#include <THC/THC.h>
#include <THC/THCAtomics.cuh>
#include <THC/THCDeviceTensor.cuh>
#include <THC/THCDeviceUtils.cuh>
#include <THC/THCThrustAllocator.cuh>
#include "THCTensorRandom.h"

extern THCState* state;

static std::string wrong;
#define EXPECT(...) if (!(__VA_ARGS__)) wrong += #__VA_ARGS__ "; "
#define EXPECT_ERROR(statement, text) \
  try { statement; wrong += #statement "; "; } \
  catch (const c10::Error& error) { EXPECT(strstr(error.what(), text)); }

using Floats = std::vector<float>;

__global__ void add_root(at::Half* sum) {
  atomicAdd(sum, THCNumerics<at::Half>::sqrt(scalar_cast<at::Half>(THCCeilDiv(17, 2))));
}

template <class T>
struct OnGpu {
  OnGpu(std::vector<T> values) : size(values.size()) {
    data = static_cast<T*>(THCudaMalloc(state, size * sizeof(T)));
    THCudaCheck(cudaMemcpy(data, values.data(), size * sizeof(T), cudaMemcpyHostToDevice));
  }
  ~OnGpu() { THCudaFree(state, data); }
  Floats read() const {
    std::vector<T> values(size);
    THCudaCheck(cudaMemcpy(values.data(), data, size * sizeof(T), cudaMemcpyDeviceToHost));
    return {values.begin(), values.end()};
  }
  size_t size;
  T* data;
};

// The matrix is [[1, 3, 5], [2, 4, 6]]. A single column may have any leading dimension.
static void with_gpu() {
  EXPECT(THCState_getNumDevices(state) > 0);
  OnGpu<float> a({1, 2, 3, 4, 5, 6}), b({1, 10, 100}), c({1, 1});
  THCudaBlas_Sgemm(state, 'n', 'n', 2, 1, 3, 2, a.data, 2, b.data, 0, 1, c.data, 0);
  EXPECT(c.read() == Floats{1063, 1285});
  THCudaBlas_Sgemv(state, 'n', 2, 3, 1, a.data, 2, b.data, 1, 0, c.data, 1);
  EXPECT(c.read() == Floats{531, 642});
  EXPECT(THCudaBlas_Sdot(state, 3, a.data, 2, b.data, 1) == 531);
  THCudaBlas_SgemmStridedBatched(
      state, 't', 'n', 1, 1, 3, 1, a.data, 0, 3, b.data, 3, 0, 0, c.data, 1, 1, 2);
  EXPECT(c.read() == Floats{321, 654});
  OnGpu<const float*> all_a({a.data}), all_b({b.data});
  OnGpu<float*> all_c({c.data});
  THCudaBlas_SgemmBatched(
      state, 'n', 'n', 2, 1, 3, 1, all_a.data, 2, all_b.data, 3, 0, all_c.data, 2, 1);
  EXPECT(c.read() == Floats{531, 642});

  OnGpu<double> x({1, 2}), product({0, 0, 0, 0});
  THCudaBlas_Dger(state, 2, 2, 3, x.data, 1, x.data, 1, product.data, 2);
  EXPECT(product.read() == Floats{3, 6, 6, 12});
  THCudaBlas_Dgemm(state, 'n', 't', 2, 2, 1, 1, x.data, 2, x.data, 2, 1, product.data, 2);
  EXPECT(product.read() == Floats{4, 8, 8, 16});

  OnGpu<THHalf> halves({1, 2}), sum({0, 0});
  THCudaBlas_Hgemm(state, 't', 'n', 1, 1, 2, 1, halves.data, 2, halves.data, 2, 0, sum.data, 1);
  add_root<<<1, 2, 0, THCState_getCurrentStream(state)>>>(sum.data + 1);
  EXPECT(sum.read() == Floats{5, 6});
  EXPECT(at::globalContext().getCurrentCUDAStream() == THCState_getCurrentStream(state));
}

__global__ void add_up(THCDeviceTensor<float, 2, size_t, RestrictPtrTraits> matrix) {
  atomicAdd(&matrix[0][0], matrix[1][threadIdx.x].ldg());
}

static void device_tensor() {
  Floats values = {1, 2, 3, 4, 5, 6};
  const int sizes[] = {2, 3}, transposed[] = {1, 2};
  THCDeviceTensor<float, 2> rows(values.data(), sizes), columns(values.data(), sizes, transposed);
  EXPECT(rows[1][0] == 4 && columns[1][0] == 2 && rows.getStride(0) == 3);
  EXPECT(rows.numElements() == 6 && rows.getSize(1) == 3 && *rows[1].data() == 4);
  auto element = rows[0][1];
  element = 7;
  rows[1][2] += rows[0][0];
  EXPECT(values == Floats{1, 7, 3, 4, 5, 7});
}

extern "C" const char* answer() {
  device_tensor();
  THCState* local = at::globalContext().lazyInitCUDA();
  EXPECT(local && local == state);
  EXPECT(THCCeilDiv(1000L, 256L) == 4 && THCRoundUp(10, 4) == 12);
  EXPECT(THCNumerics<int>::pow(3, 5) == 243 && THCNumerics<int>::abs(-2) == 2);
  EXPECT(THCNumerics<float>::min() == -FLT_MAX && THCNumerics<double>::frac(-2.5) == -0.5);
  EXPECT(THCNumerics<at::Half>::sqrt(9) == 3 && ScalarConvert<float, int>::to(2.5) == 2);
  THCudaCheck(cudaSuccess);
  EXPECT_ERROR(THCudaCheck(cudaErrorInvalidValue), "invalid argument");
  EXPECT_ERROR(THCublasCheck(CUBLAS_STATUS_INVALID_VALUE), "cublas runtime error");
  if (getenv("WITH_GPU")) with_gpu();
  return wrong.empty() ? "right" : wrong.c_str();
}
