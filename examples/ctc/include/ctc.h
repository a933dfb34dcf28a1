/* Connectionist temporal classification: the loss of label sequences, and its gradient. */
#ifndef CTC_H
#define CTC_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CTC_API __attribute__((visibility("default")))

typedef enum { CTC_OK, CTC_INVALID, CTC_NO_GPU_SUPPORT, CTC_GPU_FAILED } ctc_status;

typedef struct {
  int steps, batch, classes; /* the shape of the activations */
  int blank;
  const int* input_lengths; /* for each of the batch; this and the next two are in host memory */
  const int* label_lengths;
  const int* labels; /* all the batch's, one after another */
  int on_gpu;        /* activations, losses, gradients and workspace are in GPU memory */
  void* stream;      /* a cudaStream_t */
} ctc_problem;

CTC_API const char* ctc_describe(ctc_status status);

CTC_API ctc_status ctc_workspace_size(const ctc_problem* problem, size_t* bytes);

/* The activations come before the softmax, and the gradients are with respect to them. A label
 * sequence that can't fit its input has an infinite loss and a zero gradient. */
CTC_API ctc_status ctc_loss(const ctc_problem* problem, const float* activations, float* losses,
                            float* gradients, void* workspace);

#ifdef __cplusplus
}
#endif

#endif
