// Checks that the GPU's losses and gradients are the CPU's.
#include <ctc.h>

#include <cmath>
#include <cstdio>
#include <vector>

#include "../csrc/gpu.h"

constexpr int kSkipped = 77, kSteps = 200, kBatch = 3, kClasses = 150;
constexpr int kCount = kSteps * kBatch * kClasses;

template <class T>
T* managed(size_t count) {
  T* memory = nullptr;
  GPU(MallocManaged)(&memory, count * sizeof(T));
  return memory;
}

int main() {
  int gpus = 0;
  if (GPU(GetDeviceCount)(&gpus) != GPU(Success) || gpus == 0) {
    std::puts("there is no GPU");
    return kSkipped;
  }
  const int input_lengths[kBatch] = {200, 120, 7}, label_lengths[kBatch] = {80, 5, 0};
  std::vector<int> labels(85);
  for (size_t index = 0; index < labels.size(); ++index) labels[index] = 1 + index / 2 * 7 % 149;
  float* activations = managed<float>(kCount);
  for (int index = 0; index < kCount; ++index) activations[index] = 3 * std::sin(index * 0.37f);

  float* results[2];
  for (int on_gpu : {0, 1}) {
    const ctc_problem problem{kSteps,        kBatch,        kClasses, 0,      input_lengths,
                              label_lengths, labels.data(), on_gpu,   nullptr};
    size_t bytes = 0;
    ctc_workspace_size(&problem, &bytes);
    float* result = results[on_gpu] = managed<float>(kBatch + kCount);
    ctc_status status =
        ctc_loss(&problem, activations, result, result + kBatch, managed<char>(bytes));
    if (status != CTC_OK || GPU(DeviceSynchronize)() != GPU(Success)) {
      std::printf("it did not run: %s\n", ctc_describe(status));
      return 1;
    }
  }
  for (int index = 0; index < kBatch + kCount; ++index) {
    const float cpu = results[0][index], gpu = results[1][index];
    if (!(std::fabs(cpu - gpu) <= 1e-5f * (1 + std::fabs(cpu)))) {
      std::printf("value %d is %g on the CPU, and %g on the GPU\n", index, cpu, gpu);
      return 1;
    }
  }
}
