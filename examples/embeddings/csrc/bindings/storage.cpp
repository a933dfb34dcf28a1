#include <embeddings/core.h>
#include <pybind11/pybind11.h>

using namespace embeddings;

PYBIND11_MODULE(_storage, module) {
  module.def("save", &save);
  module.def("restore", &restore);
}
