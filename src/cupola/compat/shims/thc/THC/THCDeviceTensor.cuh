// THC's view of strided memory, which a kernel takes by value and indexes as `tensor[i][j]`.
#pragma once
#include <cuda_runtime.h>

#include <cstddef>

template <class T>
struct DefaultPtrTraits {
  using PtrType = T*;
};

template <class T>
struct RestrictPtrTraits {
  using PtrType = T* __restrict__;
};

namespace cupola_thc {

// Is what is left after some indices. With none to come it refers to one element, even as `auto`.
template <class T, int Rank, class Index>
struct Slice {
  __host__ __device__ Slice<T, Rank - 1, Index> operator[](Index index) const {
    return {first + index * *strides, strides + 1};
  }
  __host__ __device__ T* operator&() const { return first; }
  __host__ __device__ T* data() const { return first; }

  T* const first;
  const Index* const strides;
};

template <class T, class Index>
struct Slice<T, 0, Index> {
  __host__ __device__ const Slice& operator=(T value) const { return *first = value, *this; }
  __host__ __device__ operator T&() const { return *first; }
  __host__ __device__ T* operator&() const { return first; }
  __host__ __device__ T* data() const { return first; }
  __device__ T ldg() const { return __ldg(first); }

  T* const first;
  const Index* const strides;
};

}  // namespace cupola_thc

template <class T, int Rank, class Index = int, template <class> class Traits = DefaultPtrTraits>
class THCDeviceTensor {
 public:
  enum { NumDim = Rank };
  using DataType = T;
  using IndexType = Index;

  __host__ __device__ THCDeviceTensor() {
    for (Index& stride : strides_) stride = 1;
  }

  // Without strides, the memory is contiguous.
  __host__ __device__ THCDeviceTensor(T* data, const Index* sizes, const Index* strides = nullptr)
      : data_(data) {
    Index contiguous = 1;
    for (int axis = Rank - 1; axis >= 0; contiguous *= sizes[axis--]) {
      sizes_[axis] = sizes[axis];
      strides_[axis] = strides ? strides[axis] : contiguous;
    }
  }

  __host__ __device__ cupola_thc::Slice<T, Rank - 1, Index> operator[](Index index) const {
    return cupola_thc::Slice<T, Rank, Index>{data_, strides_}[index];
  }
  __host__ __device__ T* data() const { return data_; }
  __host__ __device__ int getSize(int axis) const { return sizes_[axis]; }
  __host__ __device__ int getStride(int axis) const { return strides_[axis]; }

  __host__ __device__ std::ptrdiff_t numElements() const {
    std::ptrdiff_t count = 1;
    for (Index size : sizes_) count *= size;
    return count;
  }

 private:
  typename Traits<T>::PtrType data_ = nullptr;
  Index sizes_[Rank] = {};
  Index strides_[Rank];
};
