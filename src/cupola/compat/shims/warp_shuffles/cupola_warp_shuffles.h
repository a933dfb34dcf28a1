#pragma once
// Many projects have masks of their own, under `#if CUDA_VERSION >= 9000`.
#include <cuda.h>

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
#define CUPOLA_WITHOUT_MASK(name, Lane)                                        \
  template <class Value>                                                       \
  __device__ __forceinline__ auto name(Value value, Lane lane, int width = 32) \
      -> decltype(name##_sync(0, value, lane, width)) {                        \
    return name##_sync(__activemask(), value, lane, width);                    \
  }
CUPOLA_WITHOUT_MASK(__shfl, int)
CUPOLA_WITHOUT_MASK(__shfl_up, unsigned)
CUPOLA_WITHOUT_MASK(__shfl_down, unsigned)
CUPOLA_WITHOUT_MASK(__shfl_xor, int)
#undef CUPOLA_WITHOUT_MASK
#endif
