#pragma once
#include_next <ATen/Dispatch.h>

namespace detail {
template <class Type>
auto scalar_type(const Type& type) -> decltype(type.scalarType()) {
  return type.scalarType();
}
}  // namespace detail
