#include "arrays.h"
#include "import/torch/importer.h"
#include "program.h"
#include "torch_backend/bindings.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace sartor {
namespace {

/// A node's name, its op, and why Sartor cannot run it.
using UnsupportedNodes = std::vector<std::tuple<std::string, std::string, std::string>>;

std::pair<Graph, UnsupportedNodes> import_fx(const std::string &json, const nb::list &constants,
                                             const std::map<std::string, Ints> &orders) {
  torch::FxImport result = torch::import_fx(json, to_arrays(constants, "constant"), orders);
  UnsupportedNodes nodes;
  for (const auto &[node, reason] : result.unsupported)
    nodes.emplace_back(node.name.value_or(""), node.op, reason);
  return {result.graph, nodes};
}

} // namespace

void bind_torch(nb::module_ &module) {
  // The graph borrows the constants' memory, which the caller must keep alive.
  module.def("import_fx", import_fx);
  module.def("aten_ops", torch::supported_ops);
  bind_torch_backend(module);
}

} // namespace sartor
