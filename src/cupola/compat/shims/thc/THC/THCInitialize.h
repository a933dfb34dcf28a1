#pragma once
#include <ATen/Context.h>
#include <THC/THCState.h>
#include <torch/version.h>

namespace cupola_thc {

// Old code calls this while it is imported, which must also work on a machine with no GPU.
inline THCState* initialized_state() {
#if TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= 206
  if (at::hasCUDA()) at::globalContext().lazyInitDevice(at::kCUDA);
#else
  if (at::hasCUDA()) at::globalContext().lazyInitCUDA();
#endif
  return &the_state;
}

}  // namespace cupola_thc
