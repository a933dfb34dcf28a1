// What `cupola.load_inline` puts before a source. Files given to `cupola.load` may include it.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <type_traits>

namespace nb = nanobind;

struct CUstream_st;

namespace cupola {

// A parameter that takes a torch or CuPy stream, a handle, or None, and serves as a cudaStream_t.
struct Stream {
  CUstream_st* handle = nullptr;
  operator CUstream_st*() const { return handle; }
};

namespace detail {

template <class T> struct IsArray : std::false_type {};
template <class... Traits> struct IsArray<nb::ndarray<Traits...>> : std::true_type {};

template <class T> auto parameter() {
  // Unasked, nanobind would convert an array of another dtype, and writes would go to the copy.
  if constexpr (IsArray<T>::value) {
    return nb::arg().noconvert();
  } else if constexpr (std::is_same_v<T, Stream>) {
    return nb::arg().none();
  } else {
    return nb::arg();
  }
}

}  // namespace detail

// As `module.def`, but arrays are never copied.
template <class Result, class... Parameters>
void def(nb::module_& module, const char* name, Result (*function)(Parameters...),
         const char* doc = "") {
  module.def(name, function, detail::parameter<std::decay_t<Parameters>>()..., doc);
}

}  // namespace cupola

template <> struct nanobind::detail::type_caster<cupola::Stream> {
  NB_TYPE_CASTER(cupola::Stream, const_name("object"))

  template <class Flags> bool from_python(handle given, Flags, cleanup_list*) noexcept {
    try {
      object number = borrow(given);
      if (given.is_none()) {
        number = int_(0);
      } else if (hasattr(given, "cuda_stream")) {
        number = given.attr("cuda_stream");
      } else if (hasattr(given, "__cuda_stream__")) {
        number = given.attr("__cuda_stream__")()[1];
      } else if (hasattr(given, "ptr")) {
        number = given.attr("ptr");
      }
      value.handle = reinterpret_cast<CUstream_st*>(nanobind::cast<uintptr_t>(number, false));
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }
};
