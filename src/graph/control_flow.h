// Builds branches and loops; implements `cond`, `while_loop` and `for_loop`.
#pragma once

#include "graph/node.h"

namespace sartor {

/// `site` is the caller's "file:line", for the op's source location and errors. It may be empty.
struct CondOptions {
  std::string site = {};
  /// If building just one branch throws, that branch becomes a `failure` op, which reports the
  /// error in the runs that take it.
  bool defers_errors = false;
  /// Called if a result's rank is unknown or differs between the branches. It returns the
  /// predicate's value. That branch is then built again, inline, and no `cond` is added.
  std::function<bool()> choose = nullptr;
};

/// A result's size becomes a fresh symbol where the branches disagree on it.
std::vector<Tensor> build_cond(const Tensor &predicate, const BranchBody &when_true,
                               const BranchBody &when_false, const CondOptions &options);

/// `site` is as in `CondOptions`.
struct LoopOptions {
  std::string site = {};
  /// The body may return extra values after the loop-carried ones. The loop then also returns a
  /// list for each, with an entry for each iteration.
  bool collects = false;
};

/// Returns the final carried values. `initial` must not be empty, and `body` must keep their ranks.
/// A size that `body` changes becomes a fresh symbol, and `body` is then called again.
std::vector<Tensor> build_while_loop(const LoopCondition &condition, const LoopBody &body,
                                     const std::vector<Tensor> &initial,
                                     const LoopOptions &options);
/// Counts from `lower` to `upper` - 1. `body` gets the index as an int64 scalar.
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

/// The type that can hold values of both `a` and `b`: unranked if their ranks differ. Throws if the
/// element types differ, or only one is a list or only one a plain tensor. `passing` is a set of
/// symbols that are out of scope where the result is read, such as those bound inside a branch.
/// Where a size uses one of them, or differs between `a` and `b`, a tensor gets `resize(size)` and
/// a list or an optional gets `varying_size`.
TensorType common_type(const TensorType &a, const TensorType &b, const Shape &passing,
                       const std::function<Dim(const Dim &)> &resize);
/// The types of a `cond`'s results: the `common_type` of each pair of the blocks' results.
std::vector<TensorType> common_results(const Block &a, const Block &b,
                                       const std::function<Dim(const Dim &)> &resize);

} // namespace sartor
