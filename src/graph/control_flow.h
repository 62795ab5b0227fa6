// Builds branches and loops. `cond`, `while_loop` and `for_loop` come through here.
#pragma once

#include "graph/node.h"

namespace sartor {

struct CondOptions {
  std::string site = {};
  /// A branch that cannot be built fails the runs that take it, and not the graph.
  bool defers_errors = false;
  /// Where the branches differ in rank, says which to build in place of both.
  std::function<bool()> choose = nullptr;
};

std::vector<Tensor> build_cond(const Tensor &predicate, const BranchBody &when_true,
                               const BranchBody &when_false, const CondOptions &options);

struct LoopOptions {
  std::string site = {};
  /// The body may give further values after the carried ones. The loop gives a list of each.
  bool collects = false;
};

std::vector<Tensor> build_while_loop(const LoopCondition &condition, const LoopBody &body,
                                     const std::vector<Tensor> &initial,
                                     const LoopOptions &options);
std::vector<Tensor> build_for_loop(const Graph &graph, const Operand &lower, const Operand &upper,
                                   const CountedBody &body, const std::vector<Tensor> &initial,
                                   const LoopOptions &options);

/// `body` gives the next carried values, which keep their shapes, and then its step's outputs. The
/// result is the last carried values, and then each output stacked as [count, ...].
std::vector<Tensor> scan_steps(const Dim &count, const std::vector<Tensor> &initial,
                               const CountedBody &body);
/// The same, where there may be no carried value.
std::vector<Tensor> scan_steps(const Graph &graph, const Dim &count,
                               const std::vector<Tensor> &initial, const CountedBody &body);

/// The type that holds both. `resize` gives a tensor's size where they differ, or where the size
/// has one of the `passing` symbols, which stand for something else by the time that it is read.
TensorType common_type(const TensorType &a, const TensorType &b, const Shape &passing,
                       const std::function<Dim(const Dim &)> &resize);
/// The types of a `cond`'s results.
std::vector<TensorType> common_results(const Block &a, const Block &b,
                                       const std::function<Dim(const Dim &)> &resize);

} // namespace sartor
