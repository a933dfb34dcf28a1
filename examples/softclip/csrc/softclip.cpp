#include <torch/extension.h>

#include "softclip.h"

torch::Tensor softclip(const torch::Tensor& tensor, double limit) {
  TORCH_CHECK_VALUE(limit > 0, "the limit must be positive, not ", limit);
  const auto input = tensor.contiguous();
  auto output = torch::empty_like(input);
#ifdef WITH_CUDA
  if (input.is_cuda()) {
    softclip_cuda(input, limit, output);
    return output;
  }
#endif
  TORCH_CHECK(input.is_cpu(), "softclip was not built for ", input.device());
  AT_DISPATCH_FLOATING_TYPES(input.scalar_type(), "softclip", [&] {
    const auto* in = input.const_data_ptr<scalar_t>();
    auto* out = output.mutable_data_ptr<scalar_t>();
    for (int64_t i = 0; i < input.numel(); ++i) {
      out[i] = softclip_one(in[i], static_cast<scalar_t>(limit));
    }
  });
  return output;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("softclip", &softclip, "Squeezes each element into (-limit, limit).");
}
