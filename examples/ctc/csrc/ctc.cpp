// Compiled as C++ this has the CPU's path alone, and compiled as CUDA or HIP the GPU's too.
#include "ctc.h"

#include <algorithm>
#include <vector>

#include "sequence.h"
#if defined(__CUDACC__) || defined(__HIPCC__)
#include "gpu.h"
#endif

namespace {

// Input lengths, label lengths, label starts and labels, in that order. Empty if any is invalid.
std::vector<int> pack(const ctc_problem& problem) {
  if (problem.steps < 0 || problem.batch < 1 || problem.blank < 0 ||
      problem.blank >= problem.classes) {
    return {};
  }
  const int size = problem.batch;
  std::vector<int> packed(3 * size);
  int start = 0;
  for (int index = 0; index < size; ++index) {
    const int steps = problem.input_lengths[index], length = problem.label_lengths[index];
    if (steps < 0 || steps > problem.steps || length < 0) return {};
    packed[index] = steps;
    packed[size + index] = length;
    packed[2 * size + index] = start;
    start += length;
  }
  for (int index = 0; index < start; ++index) {
    const int label = problem.labels[index];
    if (label < 0 || label >= problem.classes || label == problem.blank) return {};
    packed.push_back(label);
  }
  return packed;
}

Batch shape_of(const ctc_problem& problem) {
  Batch batch{};
  batch.steps = problem.steps;
  batch.size = problem.batch;
  batch.classes = problem.classes;
  batch.blank = problem.blank;
  batch.most_states =
      2 * *std::max_element(problem.label_lengths, problem.label_lengths + problem.batch) + 1;
  return batch;
}

void point_at(Batch& batch, const int* packed) {
  batch.input_lengths = packed;
  batch.label_lengths = packed + batch.size;
  batch.label_starts = packed + 2 * batch.size;
  batch.labels = packed + 3 * batch.size;
}

#if defined(__CUDACC__) || defined(__HIPCC__)
__global__ void run_batch(Batch batch) { run_sequence(batch, blockIdx.x, threadIdx.x, blockDim.x); }

ctc_status run_on_gpu(Batch batch, const std::vector<int>& packed, void* given_stream) {
  auto stream = static_cast<GPU(Stream_t)>(given_stream);
  auto copy = reinterpret_cast<int*>(batch.workspace + batch.size * batch.doubles_per_sequence());
  if (GPU(MemcpyAsync)(copy, packed.data(), packed.size() * sizeof(int), GPU(MemcpyHostToDevice),
                      stream) != GPU(Success)) {
    return CTC_GPU_FAILED;
  }
  point_at(batch, copy);
  run_batch<<<batch.size, 128, 0, stream>>>(batch);
  return GPU(GetLastError)() == GPU(Success) ? CTC_OK : CTC_GPU_FAILED;
}
#else
ctc_status run_on_gpu(Batch, const std::vector<int>&, void*) { return CTC_NO_GPU_SUPPORT; }
#endif

}  // namespace

const char* ctc_describe(ctc_status status) {
  switch (status) {
    case CTC_OK: return "no error";
    case CTC_INVALID: return "a size, length or label is out of range";
    case CTC_NO_GPU_SUPPORT: return "the library was built without GPU support";
    default: return "the GPU could not run it";
  }
}

ctc_status ctc_workspace_size(const ctc_problem* problem, size_t* bytes) {
  const std::vector<int> packed = pack(*problem);
  if (packed.empty()) return CTC_INVALID;
  *bytes = problem->batch * shape_of(*problem).doubles_per_sequence() * sizeof(double) +
           packed.size() * sizeof(int);
  return CTC_OK;
}

ctc_status ctc_loss(const ctc_problem* problem, const float* activations, float* losses,
                    float* gradients, void* workspace) {
  const std::vector<int> packed = pack(*problem);
  if (packed.empty()) return CTC_INVALID;
  Batch batch = shape_of(*problem);
  batch.activations = activations;
  batch.losses = losses;
  batch.gradients = gradients;
  batch.workspace = static_cast<double*>(workspace);
  if (problem->on_gpu) return run_on_gpu(batch, packed, problem->stream);
  point_at(batch, packed.data());
#ifdef _OPENMP
#pragma omp parallel for schedule(dynamic)
#endif
  for (int index = 0; index < batch.size; ++index) run_sequence(batch, index, 0, 1);
  return CTC_OK;
}
