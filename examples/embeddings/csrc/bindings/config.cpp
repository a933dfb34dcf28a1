#include <embeddings/core.h>
#include <pybind11/pybind11.h>

using namespace embeddings;

PYBIND11_MODULE(_config, module) {
  pybind11::class_<Config>(module, "Config")
      .def(pybind11::init())
      .def_readwrite("dimensions", &Config::dimensions)
      .def_readwrite("epochs", &Config::epochs)
      .def_readwrite("rate", &Config::rate);
}
