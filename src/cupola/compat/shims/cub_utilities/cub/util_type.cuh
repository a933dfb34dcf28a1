#pragma once
#include_next <cub/util_type.cuh>

#include <cuda/std/limits>

#ifndef CUB_MAX
#define CUB_MAX(first, second) ((second) > (first) ? (second) : (first))
#endif
#ifndef CUB_MIN
#define CUB_MIN(first, second) ((second) < (first) ? (second) : (first))
#endif
#define CUB_QUOTIENT_FLOOR(value, unit) ((value) / (unit))
#define CUB_QUOTIENT_CEILING(value, unit) CUB_QUOTIENT_FLOOR((value) + (unit) - 1, unit)
// CUB's last factor had no parentheses either, and a sum in its place must give what it gave.
#define CUB_ROUND_DOWN_NEAREST(value, unit) (CUB_QUOTIENT_FLOOR(value, unit) * unit)
#define CUB_ROUND_UP_NEAREST(value, unit) (CUB_QUOTIENT_CEILING(value, unit) * unit)

CUB_NAMESPACE_BEGIN
template <int Number>
struct Int2Type {
  enum { VALUE = Number };
};

template <class Real>
struct FpLimits {
  static __host__ __device__ Real Max() { return ::cuda::std::numeric_limits<Real>::max(); }
  static __host__ __device__ Real Lowest() { return ::cuda::std::numeric_limits<Real>::lowest(); }
};

template <class Value, class Unit>
__host__ __device__ constexpr Value DivideAndRoundUp(Value value, Unit unit) {
  return static_cast<Value>(value % unit == 0 ? value / unit : value / unit + 1);
}

template <class Value>
__host__ __device__ void Swap(Value& first, Value& second) {
  Value kept = first;
  first = second;
  second = kept;
}

#ifdef __CUDACC__
#define CUPOLA_READS_REGISTER(function, name)              \
  __device__ inline unsigned function() {                  \
    unsigned value;                                        \
    asm volatile("mov.u32 %0, %%" name ";" : "=r"(value)); \
    return value;                                          \
  }
CUPOLA_READS_REGISTER(LaneId, "laneid")
CUPOLA_READS_REGISTER(WarpId, "warpid")
CUPOLA_READS_REGISTER(LaneMaskLt, "lanemask_lt")
CUPOLA_READS_REGISTER(LaneMaskLe, "lanemask_le")
CUPOLA_READS_REGISTER(LaneMaskGt, "lanemask_gt")
CUPOLA_READS_REGISTER(LaneMaskGe, "lanemask_ge")
#undef CUPOLA_READS_REGISTER

__device__ inline void CTA_SYNC() { __syncthreads(); }
__device__ inline int CTA_SYNC_AND(int vote) { return __syncthreads_and(vote); }
__device__ inline int CTA_SYNC_OR(int vote) { return __syncthreads_or(vote); }
__device__ inline void WARP_SYNC(unsigned lanes) { __syncwarp(lanes); }
__device__ inline int WARP_ANY(int vote, unsigned lanes) { return __any_sync(lanes, vote); }
__device__ inline int WARP_ALL(int vote, unsigned lanes) { return __all_sync(lanes, vote); }
__device__ inline int WARP_BALLOT(int vote, unsigned lanes) { return __ballot_sync(lanes, vote); }
__device__ inline unsigned SHFL_IDX_SYNC(unsigned word, int from, unsigned lanes) {
  return __shfl_sync(lanes, word, from);
}
#endif
CUB_NAMESPACE_END
