// THC's arithmetic by name. Half precision is computed in float, and rounded once.
// `round` is left out, since it broke ties in one way up to torch 1.0 and in another after.
#pragma once
#include <TH/THGeneral.h>

#include <ATen/cuda/NumericLimits.cuh>
#include <c10/util/BFloat16.h>
#include <cassert>
#include <type_traits>

#define CUPOLA_FUNCTION static inline __host__ __device__
#define CUPOLA_OPERATOR(Result, name, symbol) \
  CUPOLA_FUNCTION Result name(T a, T b) { return a symbol b; }
#define CUPOLA_MATH(name) \
  CUPOLA_FUNCTION T name(T a) { return ::name(static_cast<Real>(a)); }

template <class T>
struct THCNumerics {
  using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;

  CUPOLA_FUNCTION T min() { return at::numeric_limits<T>::lowest(); }
  CUPOLA_FUNCTION T max() { return at::numeric_limits<T>::max(); }
  CUPOLA_FUNCTION T lower_bound() { return at::numeric_limits<T>::lower_bound(); }
  CUPOLA_FUNCTION T upper_bound() { return at::numeric_limits<T>::upper_bound(); }

  CUPOLA_OPERATOR(bool, lt, <) CUPOLA_OPERATOR(bool, le, <=) CUPOLA_OPERATOR(bool, eq, ==)
  CUPOLA_OPERATOR(bool, gt, >) CUPOLA_OPERATOR(bool, ge, >=) CUPOLA_OPERATOR(bool, ne, !=)
  CUPOLA_OPERATOR(T, add, +) CUPOLA_OPERATOR(T, sub, -)
  CUPOLA_OPERATOR(T, mul, *) CUPOLA_OPERATOR(T, div, /)

  CUPOLA_MATH(exp) CUPOLA_MATH(exp10) CUPOLA_MATH(expm1) CUPOLA_MATH(sqrt) CUPOLA_MATH(rsqrt)
  CUPOLA_MATH(log) CUPOLA_MATH(log10) CUPOLA_MATH(log1p) CUPOLA_MATH(log2) CUPOLA_MATH(lgamma)
  CUPOLA_MATH(sin) CUPOLA_MATH(asin) CUPOLA_MATH(sinh) CUPOLA_MATH(asinh)
  CUPOLA_MATH(cos) CUPOLA_MATH(acos) CUPOLA_MATH(cosh) CUPOLA_MATH(acosh)
  CUPOLA_MATH(tan) CUPOLA_MATH(atan) CUPOLA_MATH(tanh)
  CUPOLA_MATH(erf) CUPOLA_MATH(erfc) CUPOLA_MATH(erfinv)
  CUPOLA_MATH(ceil) CUPOLA_MATH(floor) CUPOLA_MATH(trunc)

  CUPOLA_FUNCTION T neg(T a) { return -a; }
  CUPOLA_FUNCTION T cinv(T a) { return 1 / static_cast<Real>(a); }
  CUPOLA_FUNCTION T frac(T a) { return a - trunc(a); }
  CUPOLA_FUNCTION T atan2(T a, T b) { return ::atan2(static_cast<Real>(a), static_cast<Real>(b)); }
  CUPOLA_FUNCTION bool isnan(T a) { return ::isnan(static_cast<Real>(a)); }
  CUPOLA_FUNCTION bool isinf(T a) { return ::isinf(static_cast<Real>(a)); }

  CUPOLA_FUNCTION T abs(T a) {
    if constexpr (std::is_integral_v<T>) return a > 0 ? a : -a;
    else return ::fabs(static_cast<Real>(a));
  }

  CUPOLA_FUNCTION T pow(T base, T exponent) {
    if constexpr (std::is_integral_v<T>) {
      assert(ge(exponent, 0));
      if (exponent == 0) return 1;
      const T root = pow(base, exponent / 2);
      return root * root * (exponent % 2 ? base : 1);
    } else {
      return ::pow(static_cast<Real>(base), static_cast<Real>(exponent));
    }
  }
};

#undef CUPOLA_FUNCTION
#undef CUPOLA_OPERATOR
#undef CUPOLA_MATH

template <class From, class To>
struct ScalarConvert {
  static __host__ __device__ To to(const From value) { return static_cast<To>(value); }
};

template <class To, class From>
__host__ __device__ To scalar_cast(From value) {
  return ScalarConvert<From, To>::to(value);
}
