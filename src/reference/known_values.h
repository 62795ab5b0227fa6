#pragma once

#include "graph/node.h"
#include "reference/guard_builder.h"

#include <unordered_map>

namespace sartor {

/// Works out small tensors without running the graph. That is how the chains with which models
/// compute shapes become expressions over symbols. The graph must lose no node meanwhile.
class KnownValues {
public:
  explicit KnownValues(GuardBuilder &guard_builder) : guard_builder_(guard_builder) {}

  /// The elements, where they depend on no input and no symbol.
  std::optional<Array> constant(const Tensor &tensor) { return lookup(tensor).constant; }
  /// The elements of a small integer tensor, in row-major order, as sizes.
  std::optional<Shape> sizes(const Tensor &tensor);

  /// The same, with fresh symbols for the elements that only a run gives.
  Shape bound_sizes(const Tensor &tensor, bool may_be_negative);
  /// The elements in the variant that is being compiled. They must follow from shapes and small
  /// inputs, which are then assumed, unless there is a `guess_site`.
  Array assumed(const Tensor &tensor);
  int64_t assumed(const Dim &size);
  /// Whether a run's inputs are there to be assumed.
  bool has_inputs() const { return guard_builder_.has_inputs(); }
  GuardBuilder &guard_builder() const { return guard_builder_; }

  /// A node for which `assumed` may guess integers that depend on data.
  struct GuessSite {
    Graph graph;
    std::string name;
    int guesses = 0;
  };
  GuessSite *guess_site = nullptr;

  /// Runs `build`, which fills a block. What it learns may not hold outside, and is forgotten.
  std::vector<Tensor> in_block(const std::function<std::vector<Tensor>()> &build);

private:
  struct Known {
    std::optional<Array> constant = {};
    std::optional<Shape> symbolic = {};
  };

  bool is_small(const Tensor &tensor) const;
  /// The op that gives `tensor`, if it could be worked out from its operands.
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
  /// The symbols in the lengths of assumed lists.
  Bindings lengths_;
  std::unordered_map<const void *, Known> known_;
  /// The element that each symbol of `bound_sizes` stands for.
  std::map<std::string, std::pair<Tensor, int64_t>> bound_elements_;
  /// The tensors that were noted, in order.
  std::vector<const void *> noted_;
};

} // namespace sartor
