#include <embeddings/core.h>
#include <pybind11/pybind11.h>

using namespace embeddings;

PYBIND11_MODULE(_evaluation, module) {
  pybind11::class_<Metrics>(module, "Metrics").def_readonly("mean_rank", &Metrics::mean_rank);
  module.def("evaluate", &evaluate);
}
