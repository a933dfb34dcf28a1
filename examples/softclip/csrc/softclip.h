#pragma once

#include <ATen/ATen.h>

// Nearly the identity for small x, and never beyond the limit.
template <typename T>
C10_HOST_DEVICE T softclip_one(T x, T limit) {
  return x * limit / (limit + (x < 0 ? -x : x));
}

void softclip_cuda(const at::Tensor& input, double limit, at::Tensor& output);
