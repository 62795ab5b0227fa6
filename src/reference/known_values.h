// Compile-time evaluation of small tensors, as constants or as symbolic sizes.
#pragma once

#include "graph/node.h"
#include "reference/guard_builder.h"

#include <unordered_map>

namespace sartor {

/// Evaluates small tensors without running the graph, so that a model's shape computations (such as
/// Shape, Gather and Concat) become expressions over symbols. No node may be erased from the graph
/// while this object is in use.
class KnownValues {
public:
  explicit KnownValues(GuardBuilder &guard_builder) : guard_builder_(guard_builder) {}

  /// The elements, where they depend on no input and no symbol.
  std::optional<Array> constant(const Tensor &tensor) { return lookup(tensor).constant; }
  /// The elements of a small integer tensor, in row-major order, as sizes.
  std::optional<Shape> sizes(const Tensor &tensor);

  /// Like `sizes`, but binds fresh symbols to the elements that are known only at run time.
  Shape bound_sizes(const Tensor &tensor, bool may_be_negative);
  /// The elements in the variant that is being compiled. They must follow from shapes and small
  /// inputs, whose values then become guards. With a `guess_site`, they may also depend on data.
  Array assumed(const Tensor &tensor);
  int64_t assumed(const Dim &size);
  /// Whether a run's inputs are available to `assumed`.
  bool has_inputs() const { return guard_builder_.has_inputs(); }
  GuardBuilder &guard_builder() const { return guard_builder_; }

  /// A node for which `assumed` may guess integers that depend on data.
  struct GuessSite {
    Graph graph;
    std::string name;
    int guesses = 0;
  };
  GuessSite *guess_site = nullptr;

  /// Runs `build`, which fills a block, and then forgets the values found meanwhile, since they may
  /// not hold outside the block.
  std::vector<Tensor> in_block(const std::function<std::vector<Tensor>()> &build);

private:
  struct Known {
    std::optional<Array> constant = {};
    std::optional<Shape> symbolic = {};
  };

  bool is_small(const Tensor &tensor) const;
  /// The op that produces `tensor`, if it can be evaluated from its operands.
  std::optional<Node> evaluable_producer(const Tensor &tensor) const;

  const Known &lookup(const Tensor &tensor);
  void note(const Tensor &tensor, Known known);
  Known derive(const Tensor &tensor);
  std::optional<Shape> move_sizes(const Node &node);
  std::optional<Shape> combine_sizes(const Node &node);
  void bind_parts(const Tensor &tensor, bool may_be_negative, int depth);
  bool rests_on_data(const Dim &size);
  bool rests_on_data(const Tensor &tensor);
  int64_t guessed(const Dim &size);
  std::optional<Array> guessed(const Tensor &tensor);
  void assume_length(const Tensor &tensor);
  void assume_sources(const Tensor &tensor, bool sizes_too);

  GuardBuilder &guard_builder_;
  /// The assumed values of the symbols in the lengths of integer vectors.
  Bindings lengths_;
  std::unordered_map<const void *, Known> known_;
  /// The element that each symbol of `bound_sizes` stands for.
  std::map<std::string, std::pair<Tensor, int64_t>> bound_elements_;
  /// The keys of `known_`, in the order of insertion.
  std::vector<const void *> noted_;
};

} // namespace sartor
