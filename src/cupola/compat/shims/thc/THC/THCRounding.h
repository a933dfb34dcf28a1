// These are a header of their own, which needs no other, since THCDeviceUtils.cuh has lost them.
#pragma once

template <class T>
#ifdef __CUDACC__
__host__ __device__
#endif
inline T THCCeilDiv(T dividend, T divisor) {
  return (dividend + divisor - 1) / divisor;
}

template <class T>
#ifdef __CUDACC__
__host__ __device__
#endif
inline T THCRoundUp(T value, T step) {
  return step * THCCeilDiv(value, step);
}
