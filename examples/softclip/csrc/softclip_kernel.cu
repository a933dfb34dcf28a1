#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>

#include "softclip.h"

template <typename T>
__global__ void softclip_kernel(const T* in, T limit, T* out, int64_t count) {
  const int64_t i = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < count) {
    out[i] = softclip_one(in[i], limit);
  }
}

void softclip_cuda(const at::Tensor& input, double limit, at::Tensor& output) {
  const int64_t count = input.numel();
  if (count == 0) {
    return;
  }
  constexpr int threads = 256;
  const c10::cuda::CUDAGuard guard(input.device());
  AT_DISPATCH_FLOATING_TYPES(input.scalar_type(), "softclip", [&] {
    softclip_kernel<<<(count + threads - 1) / threads, threads, 0, c10::cuda::getCurrentCUDAStream()>>>(
        input.const_data_ptr<scalar_t>(), static_cast<scalar_t>(limit),
        output.mutable_data_ptr<scalar_t>(), count);
  });
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}
