// Builds a graph from a TOSA module, using only public ops. A region here is a TOSA module inside a
// graph, which a `call_region` op runs.
#pragma once

#include "npu/tosa/module.h"
#include "sartor/graph.h"

namespace sartor::tosa {

/// What `source_of` holds for a graph that was loaded from TOSA.
struct Source {
  Module module;
  CustomOperators custom;
};

/// Throws if the module is invalid.
Graph import_module(const Source &source);

/// Like `import_module`, but wraps each operator that could be offloaded in its own `call_region`,
/// so that a partition keeps the operators as they were written.
Graph import_as_regions(const Source &source);

/// Builds the operators of a region as ordinary ops, at the graph's insertion point. `file` holds
/// the bytes of a .tosa file. Throws if that is invalid, has variables, or takes other types than
/// `inputs`.
std::vector<Tensor> import_region(const Graph &graph, const Array &file,
                                  const std::vector<Tensor> &inputs);

/// Adds a `call_region` of `module`, which must have no variables. `file` is `write_file(module)`.
std::vector<Tensor> call_module(const Graph &graph, const Module &module, const Array &file,
                                const std::vector<Tensor> &inputs, const std::string &name);

} // namespace sartor::tosa
