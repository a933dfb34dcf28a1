// Registers torch.ops.ctc.loss. It uses neither Python's API nor CUDA's.
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <c10/core/DeviceGuard.h>
#include <ctc.h>
#include <torch/library.h>

namespace {

std::tuple<at::Tensor, at::Tensor> loss(const at::Tensor& given, const at::Tensor& labels,
                                        const at::Tensor& input_lengths,
                                        const at::Tensor& label_lengths, int64_t blank,
                                        int64_t stream) {
  TORCH_CHECK(given.dim() == 3 && given.scalar_type() == at::kFloat,
              "the activations must be floats of shape (steps, batch, classes)");
  auto on_host = [](const at::Tensor& each) { return each.to(at::kCPU, at::kInt).contiguous(); };
  const at::Tensor activations = given.contiguous(), flat = on_host(labels),
                   inputs = on_host(input_lengths), lengths = on_host(label_lengths);
  TORCH_CHECK(inputs.numel() == given.size(1) && lengths.numel() == given.size(1) &&
                  lengths.sum().item<int64_t>() == flat.numel(),
              "the lengths do not fit the batch or the labels");
  const ctc_problem problem{int(given.size(0)),      int(given.size(1)),
                            int(given.size(2)),      int(blank),
                            inputs.data_ptr<int>(),  lengths.data_ptr<int>(),
                            flat.data_ptr<int>(),    given.is_cuda(),
                            reinterpret_cast<void*>(stream)};
  size_t bytes = 0;
  ctc_status status = ctc_workspace_size(&problem, &bytes);
  TORCH_CHECK(status == CTC_OK, ctc_describe(status));

  const c10::DeviceGuard guard(given.device());
  at::Tensor losses = at::empty({given.size(1)}, given.options());
  at::Tensor gradients = at::empty(given.sizes(), given.options());
  at::Tensor workspace = at::empty({int64_t(bytes)}, given.options().dtype(at::kByte));
  status = ctc_loss(&problem, activations.data_ptr<float>(), losses.data_ptr<float>(),
                    gradients.data_ptr<float>(), workspace.data_ptr());
  TORCH_CHECK(status == CTC_OK, ctc_describe(status));
  return {losses, gradients};
}

}  // namespace

TORCH_LIBRARY(ctc, library) { library.def("loss", loss); }
