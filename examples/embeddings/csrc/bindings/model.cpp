#include <embeddings/core.h>
#include <pybind11/pybind11.h>
#include <torch/csrc/utils/pybind.h>

using namespace embeddings;

PYBIND11_MODULE(_model, module) {
  pybind11::class_<Model>(module, "Model")
      .def(pybind11::init<const Graph&, const Config&>())
      .def_property_readonly("weights", [](const Model& model) { return model.weights().clone(); });
}
