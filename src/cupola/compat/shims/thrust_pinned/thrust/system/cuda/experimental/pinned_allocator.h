#pragma once
#include <cuda_runtime_api.h>
#include <thrust/detail/config.h>

#include <new>

THRUST_NAMESPACE_BEGIN
namespace system {
namespace cuda {
namespace experimental {
template <class Value>
struct pinned_allocator {
  using value_type = Value;

  pinned_allocator() = default;
  template <class Other>
  pinned_allocator(const pinned_allocator<Other>&) {}

  Value* allocate(size_t count) {
    void* memory = nullptr;
    if (count > size_t(-1) / sizeof(Value)) throw std::bad_alloc();
    if (cudaMallocHost(&memory, count * sizeof(Value)) != cudaSuccess) {
      cudaGetLastError();
      throw std::bad_alloc();
    }
    return static_cast<Value*>(memory);
  }
  void deallocate(Value* memory, size_t) { cudaFreeHost(memory); }
  bool operator==(const pinned_allocator&) const { return true; }
  bool operator!=(const pinned_allocator&) const { return false; }
};
}  // namespace experimental
}  // namespace cuda
}  // namespace system

namespace cuda {
namespace experimental {
using system::cuda::experimental::pinned_allocator;
}
}  // namespace cuda
THRUST_NAMESPACE_END
