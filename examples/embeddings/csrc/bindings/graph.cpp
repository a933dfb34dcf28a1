#include <embeddings/core.h>
#include <pybind11/pybind11.h>

using namespace embeddings;

PYBIND11_MODULE(_graph, module) {
  pybind11::class_<Graph>(module, "Graph").def_readonly("nodes", &Graph::nodes);
  module.def("load_graph", &load_graph);
}
