// Builds what a TOSA module computes, from public ops only.
#pragma once

#include "npu/tosa/module.h"
#include "sartor/graph.h"

namespace sartor::tosa {

/// What `source_of` holds for a graph that was loaded from TOSA.
struct Source {
  Module module;
  CustomOperators custom;
};

/// Refuses a module that is not valid.
Graph import_module(const Source &source);

/// The same, where each operator that could run elsewhere is a `call_region` of its own. That way
/// a partition keeps the operators as they were written.
Graph import_as_regions(const Source &source);

/// Builds a region where the graph's next op goes. `file` holds the bytes of a .tosa file.
std::vector<Tensor> import_region(const Graph &graph, const Array &file,
                                  const std::vector<Tensor> &inputs);

/// Calls a module that has no variables. `file` is what `write_file` gives for it.
std::vector<Tensor> call_module(const Graph &graph, const Module &module, const Array &file,
                                const std::vector<Tensor> &inputs, const std::string &name);

} // namespace sartor::tosa
