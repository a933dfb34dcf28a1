#include <cuda_runtime.h>

#include <cstdint>

namespace embeddings {

__global__ void descend_kernel(float* weights, const float* gradient, int64_t count, float rate) {
  const int64_t index = blockIdx.x * int64_t{blockDim.x} + threadIdx.x;
  if (index < count) weights[index] -= rate * gradient[index];
}

bool descend_on_gpu(float* weights, const float* gradient, int64_t count, float rate) {
  const size_t bytes = count * sizeof(float);
  float* both = nullptr;
  if (cudaMalloc(&both, 2 * bytes) != cudaSuccess) return false;
  cudaMemcpy(both, weights, bytes, cudaMemcpyHostToDevice);
  cudaMemcpy(both + count, gradient, bytes, cudaMemcpyHostToDevice);
  descend_kernel<<<(count + 255) / 256, 256>>>(both, both + count, count, rate);
  const bool ran = cudaGetLastError() == cudaSuccess &&
                   cudaMemcpy(weights, both, bytes, cudaMemcpyDeviceToHost) == cudaSuccess;
  cudaFree(both);
  return ran;
}

}  // namespace embeddings
