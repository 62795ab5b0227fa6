// Reports what a graph compiles to, and finds the node at which its values go wrong.
#pragma once

#include "sartor/compile.h"
#include "sartor/targets.h"

#include <optional>

namespace sartor {

struct InspectOptions {
  CompileOptions compile = {};
  std::string function = std::string(main_function);
  /// Example inputs, which set the sizes. Those that are left out are generated.
  NamedValues inputs = {};
  /// If it has a name, the result has `target`.
  TargetOptions target = {};
  /// "import", "specialize" or the name of a pass. If given, the result has `ir`.
  std::string stage = {};
};

/// A node of the source model. Inputs, variables and outputs are nodes too, with those words as
/// `op`.
struct InspectedNode {
  std::string node, op;
  /// The indices in `Inspection::nodes` of the nodes that it reads.
  std::vector<size_t> sources;
  /// The name is empty for a tensor that has none.
  std::vector<Port> results;
  int64_t multiply_adds = 0;
};

struct InspectedKernel {
  /// As in `KernelPlacement`.
  std::string kernel, device, reason;
  /// The source nodes that it holds.
  std::vector<std::string> nodes;
};

/// What an NPU would run.
struct InspectedTarget {
  std::string name;
  std::vector<Violation> violations;
  /// The name of each offloaded region, and the source nodes that it holds.
  std::vector<std::pair<std::string, std::vector<std::string>>> regions;
};

struct Inspection {
  /// `inputs` includes the default inputs.
  std::vector<Port> inputs, outputs, variables;
  /// The number of source nodes of each op.
  std::map<std::string, int64_t> ops;
  /// The constants and variables of more than one element, except those of int64.
  int64_t parameters = 0, parameter_bytes = 0;
  /// The values of the symbols, at which `multiply_adds` and `arena_bytes` are counted.
  std::map<std::string, int64_t> sizes;
  int64_t multiply_adds = 0, arena_bytes = 0;
  std::string device;
  std::vector<InspectedKernel> kernels;
  std::vector<InspectedNode> nodes;
  std::optional<InspectedTarget> target;
  /// The IR after `InspectOptions::stage`. The text is no stable format.
  std::string ir;
};

/// Compiles one function of `graph` and reports on it. It runs nothing, and leaves the graph
/// unchanged.
SARTOR_API Inspection inspect(const Graph &graph, const InspectOptions &options = {});

struct CompareOptions {
  CompileOptions compile = {};
  std::string function = std::string(main_function);
  /// Arrays by the names of the graph's tensors. By default, the reference interpreter's values.
  std::optional<NamedArrays> expected = {};
  /// The largest difference allowed, as a fraction of each tensor's largest value. By default it is
  /// 1e-3, or 3e-2 for floats of 16 bits or fewer, or 0 for integers.
  std::optional<double> tolerance = {};
};

/// The first node that has one kind of fault.
struct Finding {
  /// "nan", "infinite", "differs", or "stitched" if it differs only once ops are fused.
  std::string kind;
  /// The source node, and the name of its result, if that has one.
  std::string node, tensor;
  /// The element, with its expected and its actual value.
  std::string detail;
  /// For "stitched", the kernel that holds the node, if there is one.
  std::string kernel = {};
};

struct CompareReport {
  /// The number of tensors that had an expected value.
  int64_t tensors = 0;
  /// Empty if all agree, and none turns NaN or infinite.
  std::vector<Finding> findings;
};

/// Runs one function of `graph`, and finds the first node that is NaN or infinite, and the first
/// that is wrong. Inputs that are left out are generated. It leaves the graph unchanged.
SARTOR_API CompareReport compare(const Graph &graph, const NamedValues &inputs = {},
                                 const CompareOptions &options = {});

} // namespace sartor
