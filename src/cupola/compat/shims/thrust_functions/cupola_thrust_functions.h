#pragma once
#include <thrust/detail/config.h>

#include <cuda/std/functional>

THRUST_NAMESPACE_BEGIN
template <class Argument, class Result>
struct unary_function {
  using argument_type = Argument;
  using result_type = Result;
};

template <class First, class Second, class Result>
struct binary_function {
  using first_argument_type = First;
  using second_argument_type = Second;
  using result_type = Result;
};

// Unlike the standard's, it converts its argument to Value.
template <class Value = void>
struct identity : unary_function<Value, Value> {
  _CCCL_HOST_DEVICE constexpr Value operator()(const Value& value) const { return value; }
};

template <>
struct identity<void> : ::cuda::std::identity {};

template <class Predicate>
struct unary_negate : unary_function<typename Predicate::argument_type, bool> {
  _CCCL_HOST_DEVICE explicit unary_negate(Predicate predicate) : pred(predicate) {}
  _CCCL_EXEC_CHECK_DISABLE
  _CCCL_HOST_DEVICE bool operator()(const typename Predicate::argument_type& value) {
    return !pred(value);
  }
  Predicate pred;
};

template <class Predicate>
_CCCL_HOST_DEVICE unary_negate<Predicate> not1(const Predicate& predicate) {
  return unary_negate<Predicate>(predicate);
}

template <class Predicate>
_CCCL_HOST_DEVICE auto not2(const Predicate& predicate) {
  return ::cuda::std::not_fn(predicate);
}
THRUST_NAMESPACE_END
