#include <embeddings/core.h>
#include <pybind11/pybind11.h>

using namespace embeddings;

PYBIND11_MODULE(_training, module) {
  module.def("train", &train);
}
