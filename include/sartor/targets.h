// Checks a graph against a TOSA target, and partitions it between the target and the CPU.
#pragma once

#include "sartor/export.h"

namespace sartor {

/// One reason why a model cannot run on a target.
struct SARTOR_API Violation {
  /// "invalid" breaks TOSA's rules on any target, "type" is a combination of types that the target
  /// lacks, "limit" is a number too large for it, and "unsupported" is an op that it lacks.
  std::string kind;
  /// The source node, and the TOSA operator that it became, if it became one.
  std::string node, op;
  /// For example "dilation_y * KH <= MAX_KERNEL", "8192" and "8200". The limit may be in the rule.
  std::string rule, limit, actual;
  /// A suggested fix, if there is one.
  std::string advice = {};

  std::string str() const;
  bool operator==(const Violation &) const = default;
};

struct CheckReport {
  std::string target;
  /// The number of TOSA operators in the model, not counting constants.
  int64_t operators = 0;
  std::vector<Violation> violations;
  /// Where the TOSA form differs from the model, as in the types of its inputs.
  std::vector<std::string> notes;
};

/// Lists every reason why the graph cannot run on `options.target`. A graph that was loaded from
/// TOSA, and has not been changed, is checked as it was written.
SARTOR_API CheckReport check_graph(const Graph &graph, const ExportOptions &options = {});
/// Checks a model file, which may be TOSA that is too invalid to load.
SARTOR_API CheckReport check_graph(const std::filesystem::path &path,
                                   const ExportOptions &options = {});

struct Region {
  std::string name;
  /// The bytes of its .tosa file, as uint8.
  Array module;
  /// The source nodes that it holds.
  std::vector<std::string> nodes;
  std::vector<Port> inputs, outputs;
  int64_t operators = 0, multiply_adds = 0, input_bytes = 0, output_bytes = 0;
};

/// A source node of which some or all stays on the CPU.
struct CpuNode {
  std::string node;
  std::vector<Violation> reasons;
  int64_t multiply_adds = 0;
};

struct SARTOR_API Partition {
  std::string target;
  /// Has the original graph's inputs and outputs, and calls the regions.
  Graph graph;
  /// In the order in which they run.
  std::vector<Region> regions;
  std::vector<CpuNode> cpu_nodes;

  /// The multiply-adds of all convolutions and matmuls, in the regions and on the CPU.
  int64_t multiply_adds() const;
  /// The fraction of `multiply_adds` that is in the regions.
  double offloaded_share() const;
  /// Writes each region's .tosa file, the graph as model.mlir, and report.json. Returns their
  /// paths.
  std::vector<std::filesystem::path> save(const std::filesystem::path &folder) const;
  /// What report.json holds.
  std::string json() const;
};

/// Splits off the largest regions that `options.target` accepts, and leaves the graph unchanged.
SARTOR_API Partition partition_graph(const Graph &graph, const ExportOptions &options = {});

} // namespace sartor
