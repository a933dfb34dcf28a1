#pragma once
#include <cuda_runtime_api.h>

#include <cstring>

namespace cupola_repairs {
// The properties do not hold their device's number, so it is found by its UUID.
inline int attribute(const cudaDeviceProp& properties, cudaDeviceAttr which) {
  int count = 0, value = 0;
  cudaGetDeviceCount(&count);
  for (int device = 0; device < count; ++device) {
    cudaDeviceProp candidate;
    if (cudaGetDeviceProperties(&candidate, device) == cudaSuccess &&
        std::memcmp(&candidate.uuid, &properties.uuid, sizeof properties.uuid) == 0) {
      cudaDeviceGetAttribute(&value, which, device);
    }
  }
  return value;
}
}  // namespace cupola_repairs
