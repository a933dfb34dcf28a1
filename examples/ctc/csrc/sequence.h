// The forward and backward passes over one sequence. A team of threads shares the work: a block on
// the GPU, and one thread alone on the CPU.
#pragma once

#include <math.h>
#include <stddef.h>

#if defined(__CUDACC__) || defined(__HIPCC__)
#define EVERYWHERE __host__ __device__
#else
#define EVERYWHERE
#endif

struct Batch {
  int steps, size, classes, blank, most_states;
  const int *input_lengths, *label_lengths, *label_starts, *labels;
  const float* activations;
  float *losses, *gradients;
  double* workspace;

  // Each sequence keeps the softmax's denominators, every step's alphas, and two rows of betas.
  EVERYWHERE size_t doubles_per_sequence() const {
    return steps + (size_t(steps) + 2) * most_states;
  }
};

EVERYWHERE inline double log_add(double a, double b) {
  double larger = fmax(a, b);
  return larger == -HUGE_VAL ? larger : larger + log1p(exp(-fabs(a - b)));
}

EVERYWHERE inline void wait_for_team() {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  __syncthreads();
#endif
}

EVERYWHERE inline void run_sequence(const Batch& batch, int index, int member, int team) {
  const int steps = batch.input_lengths[index], states = 2 * batch.label_lengths[index] + 1;
  const int* labels = batch.labels + batch.label_starts[index];
  double* norms = batch.workspace + index * batch.doubles_per_sequence();
  double* alphas = norms + batch.steps;
  double* betas = alphas + size_t(batch.steps) * batch.most_states;

  // The states are the labels, with a blank before, between and after them.
  auto symbol = [&](int s) { return s % 2 ? labels[s / 2] : batch.blank; };
  auto may_skip_to = [&](int s) { return s >= 2 && s < states && symbol(s) != symbol(s - 2); };
  auto row = [&](int t) { return (size_t(t) * batch.size + index) * batch.classes; };
  auto log_p = [&](int t, int c) { return batch.activations[row(t) + c] - norms[t]; };

  for (int t = member; t < steps; t += team) {
    double sum = -HUGE_VAL;
    for (int c = 0; c < batch.classes; ++c) sum = log_add(sum, batch.activations[row(t) + c]);
    norms[t] = sum;
  }
  wait_for_team();

  for (int t = 0; t < steps; ++t) {
    double* now = alphas + size_t(t) * states;
    for (int s = member; s < states; s += team) {
      double sum = s < 2 ? 0 : -HUGE_VAL;
      if (t > 0) {
        const double* before = now - states;
        sum = s > 0 ? log_add(before[s], before[s - 1]) : before[s];
        if (may_skip_to(s)) sum = log_add(sum, before[s - 2]);
      }
      now[s] = sum + log_p(t, symbol(s));
    }
    wait_for_team();
  }

  double total = states == 1 ? 0 : -HUGE_VAL;
  if (steps > 0) {
    const double* last = alphas + size_t(steps) * states - 1;
    total = states > 1 ? log_add(last[0], last[-1]) : last[0];
  }
  if (member == 0) batch.losses[index] = float(-total);
  if (!batch.gradients) return;

  for (int t = batch.steps - 1; t >= 0; --t) {
    float* gradient = batch.gradients + row(t);
    if (t >= steps || total == -HUGE_VAL) {
      for (int c = member; c < batch.classes; c += team) gradient[c] = 0;
      continue;
    }
    // A beta leaves out its own step's probability, which the alpha has.
    double* now = betas + t % 2 * states;
    const double* after = betas + (t + 1) % 2 * states;
    auto onward = [&](int s) { return after[s] + log_p(t + 1, symbol(s)); };
    for (int s = member; s < states; s += team) {
      double sum = s >= states - 2 ? 0 : -HUGE_VAL;
      if (t < steps - 1) {
        sum = s + 1 < states ? log_add(onward(s), onward(s + 1)) : onward(s);
        if (may_skip_to(s + 2)) sum = log_add(sum, onward(s + 2));
      }
      now[s] = sum;
    }
    wait_for_team();
    for (int c = member; c < batch.classes; c += team) {
      double share = 0;
      for (int s = c != batch.blank; s < states; s += 2) {
        if (symbol(s) == c) share += exp(alphas[size_t(t) * states + s] + now[s] - total);
      }
      gradient[c] = float(exp(log_p(t, c)) - share);
    }
    wait_for_team();
  }
}
