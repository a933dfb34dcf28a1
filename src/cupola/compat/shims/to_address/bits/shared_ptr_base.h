// libstdc++ calls __to_address unqualified here, and so finds libcu++'s beside its own.
#pragma once
#pragma GCC system_header
#include <bits/ptr_traits.h>

namespace std {
template <class Pointer>
constexpr auto __own_to_address(const Pointer& pointer) noexcept {
  return std::__to_address(pointer);
}
}  // namespace std

#define __to_address __own_to_address
#include_next <bits/shared_ptr_base.h>
#undef __to_address
