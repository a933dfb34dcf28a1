#include <embeddings/core.h>
#include <pybind11/pybind11.h>

using namespace embeddings;

PYBIND11_MODULE(_reporting, module) {
  module.def("messages_logged", &messages_logged);
  module.def("describe", [](const Metrics& metrics) {
    return "mean rank " + std::to_string(metrics.mean_rank);
  });
}
