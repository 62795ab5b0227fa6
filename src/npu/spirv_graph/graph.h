// Encodes a TOSA module as an SPV_ARM_graph module.
#pragma once

#include "npu/tosa/module.h"

#include <filesystem>

namespace sartor::spirv {

struct GraphModule {
  std::string bytes;
  /// The data that the application must supply for each OpGraphConstantARM, by constant id.
  std::vector<Array> constants;
};

/// The target "spirv-graph" must accept `module`. The inputs and then the outputs take the bindings
/// of descriptor set 0.
GraphModule encode_graph(const tosa::Module &module);

/// Writes the graph, its constants, and a scenario for Arm's scenario runner. `path` is either a
/// folder, or a .spv file beside which the other files go.
std::vector<std::filesystem::path> write_graph(const tosa::Module &module,
                                               const std::filesystem::path &path);

} // namespace sartor::spirv
