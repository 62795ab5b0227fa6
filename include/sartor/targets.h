#pragma once

#include "sartor/export.h"

namespace sartor {

/// One thing that keeps a model off a target.
struct SARTOR_API Violation {
  /// "invalid" breaks TOSA's rules on any target, "type" is a combination of types that the target
  /// lacks, "limit" is a number too large for it, and "unsupported" is an op that it lacks.
  std::string kind;
  /// The source node, and the TOSA operator that it became, if it became one.
  std::string node, op;
  /// For example "dilation_y * KH <= MAX_KERNEL", "8192" and "8200". The limit may be in the rule.
  std::string rule, limit, actual;
  /// A way out, where there is one.
  std::string advice = {};

  std::string str() const;
  bool operator==(const Violation &) const = default;
};

struct CheckReport {
  std::string target;
  /// How many TOSA operators the model is, without its constants.
  int64_t operators = 0;
  std::vector<Violation> violations;
  /// Where the TOSA form differs from the model, as in the types of its inputs.
  std::vector<std::string> notes;
};

/// Lists all that keeps the graph off `options.target`. A graph that was loaded from TOSA, and has
/// not been changed, is checked as it was written.
SARTOR_API CheckReport check_graph(const Graph &graph, const ExportOptions &options = {});
/// The same for a model's file, which may be TOSA that is too faulty to load.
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
  /// Takes and gives what the graph does, and calls the regions.
  Graph graph;
  /// In the order in which they run.
  std::vector<Region> regions;
  std::vector<CpuNode> cpu_nodes;

  /// Those of convolutions and matrix products, in the regions and on the CPU.
  int64_t multiply_adds() const;
  /// The regions' part of them, from 0 to 1.
  double offloaded_share() const;
  /// Writes each region's .tosa file, the graph as model.mlir, and report.json. Gives the files.
  std::vector<std::filesystem::path> save(const std::filesystem::path &folder) const;
  /// What report.json holds.
  std::string json() const;
};

/// Splits off the largest regions that `options.target` accepts, and leaves the graph unchanged.
SARTOR_API Partition partition_graph(const Graph &graph, const ExportOptions &options = {});

} // namespace sartor
