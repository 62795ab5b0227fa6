// Builds branches and loops; implements `cond`, `while_loop` and `for_loop`.
#pragma once

#include "graph/node.h"

namespace sartor {

struct CondOptions {
  std::string site = {};
  /// If just one branch cannot be built, report the error in the runs that take it, and not now.
  bool defers_errors = false;
  /// If the branches' results differ in rank, selects the one branch to build in place of the
  /// `cond`.
  std::function<bool()> choose = nullptr;
};

std::vector<Tensor> build_cond(const Tensor &predicate, const BranchBody &when_true,
                               const BranchBody &when_false, const CondOptions &options);

struct LoopOptions {
  std::string site = {};
  /// The body may return extra values after the loop-carried ones. The loop returns a list of each.
  bool collects = false;
};

std::vector<Tensor> build_while_loop(const LoopCondition &condition, const LoopBody &body,
                                     const std::vector<Tensor> &initial,
                                     const LoopOptions &options);
std::vector<Tensor> build_for_loop(const Graph &graph, const Operand &lower, const Operand &upper,
                                   const CountedBody &body, const std::vector<Tensor> &initial,
                                   const LoopOptions &options);

/// A scan of `count` iterations. `body` returns the next carried values, which must keep their
/// shapes, and then the iteration's outputs. Returns the final carried values, and then each output
/// stacked as [count, ...].
std::vector<Tensor> scan_steps(const Dim &count, const std::vector<Tensor> &initial,
                               const CountedBody &body);
/// An overload for when `initial` may be empty.
std::vector<Tensor> scan_steps(const Graph &graph, const Dim &count,
                               const std::vector<Tensor> &initial, const CountedBody &body);

/// The type that can hold values of both `a` and `b`. `resize` supplies a tensor's size where the
/// two differ, or where the size uses one of the `passing` symbols, whose values are no longer
/// valid when the result is read.
TensorType common_type(const TensorType &a, const TensorType &b, const Shape &passing,
                       const std::function<Dim(const Dim &)> &resize);
/// The types of a `cond`'s results.
std::vector<TensorType> common_results(const Block &a, const Block &b,
                                       const std::function<Dim(const Dim &)> &resize);

} // namespace sartor
