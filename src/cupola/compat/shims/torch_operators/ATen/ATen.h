// Some operators gained a required argument. These overloads pass what the old ones assumed.
#pragma once
#include_next <ATen/ATen.h>

namespace at {

#define CUPOLA_ALIGNS_CORNERS(name)                                                            \
  inline Tensor name(const Tensor& input, const Tensor& grid, int64_t mode, int64_t padding) { \
    return name(input, grid, mode, padding, true);                                             \
  }
CUPOLA_ALIGNS_CORNERS(grid_sampler)
CUPOLA_ALIGNS_CORNERS(grid_sampler_2d)
CUPOLA_ALIGNS_CORNERS(grid_sampler_3d)
#undef CUPOLA_ALIGNS_CORNERS

#define CUPOLA_GIVES_BOTH_GRADIENTS(name)                                            \
  inline auto name(const Tensor& gradient, const Tensor& input, const Tensor& grid,  \
                   int64_t mode, int64_t padding, bool align_corners = true) {       \
    return name(gradient, input, grid, mode, padding, align_corners, {true, true});  \
  }
CUPOLA_GIVES_BOTH_GRADIENTS(grid_sampler_2d_backward)
CUPOLA_GIVES_BOTH_GRADIENTS(grid_sampler_3d_backward)
#undef CUPOLA_GIVES_BOTH_GRADIENTS

#define CUPOLA_TAKES_THE_INPUT(name)                                                           \
  inline Tensor name(const Tensor& gradient, const Tensor& output, int64_t dim,                \
                     const Tensor& input) {                                                    \
    return name(gradient, output, dim, input.scalar_type());                                   \
  }
CUPOLA_TAKES_THE_INPUT(_softmax_backward_data)
CUPOLA_TAKES_THE_INPUT(_log_softmax_backward_data)
#undef CUPOLA_TAKES_THE_INPUT

}  // namespace at
