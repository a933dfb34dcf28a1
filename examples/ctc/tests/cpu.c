/* Checks a loss that can be counted by hand, and the gradient against finite differences. */
#include <ctc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 5, CLASSES = 3, COUNT = STEPS * CLASSES };

static float loss(const float* activations, const int* labels, int length, float* gradients) {
  int steps = STEPS;
  ctc_problem problem = {STEPS, 1, CLASSES, 0, &steps, &length, labels, 0, NULL};
  size_t bytes;
  float value = NAN;
  if (ctc_workspace_size(&problem, &bytes) != CTC_OK) return value;
  void* workspace = malloc(bytes);
  ctc_loss(&problem, activations, &value, gradients, workspace);
  free(workspace);
  return value;
}

static int differs(const char* what, double actual, double expected) {
  if (fabs(actual - expected) < 1e-3) return 0;
  printf("%s is %g, not %g\n", what, actual, expected);
  return 1;
}

int main(void) {
  float activations[COUNT] = {0}, gradients[COUNT];
  const int labels[] = {1, 1, 2};
  /* One label is one run of steps, and 15 of the 3^5 equally likely paths have just that. */
  int faults = differs("the loss", loss(activations, labels, 1, NULL), -log(15.0 / 243));

  for (int index = 0; index < COUNT; ++index) activations[index] = sinf(index);
  loss(activations, labels, 3, gradients);
  for (int index = 0; index < COUNT; ++index) {
    activations[index] += 0.01f;
    double above = loss(activations, labels, 3, NULL);
    activations[index] -= 0.02f;
    double below = loss(activations, labels, 3, NULL);
    activations[index] += 0.01f;
    faults += differs("a gradient", gradients[index], (above - below) / 0.02);
  }
  return faults != 0;
}
