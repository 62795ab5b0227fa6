// A TOSA module as a graph of SPV_ARM_graph.
#pragma once

#include "npu/tosa/module.h"

#include <filesystem>

namespace sartor::spirv {

struct GraphModule {
  std::string bytes;
  /// What the application gives for each OpGraphConstantARM, by its number.
  std::vector<Array> constants;
};

/// For a module that the target "spirv-graph" accepts. Inputs and then outputs have the bindings of
/// descriptor set 0.
GraphModule encode_graph(const tosa::Module &module);

/// Writes the graph, its constants, and a scenario for Arm's scenario runner. `path` is a .spv
/// file, beside which the others go, or else a folder.
std::vector<std::filesystem::path> write_graph(const tosa::Module &module,
                                               const std::filesystem::path &path);

} // namespace sartor::spirv
