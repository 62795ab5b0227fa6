// Compile-time evaluation of small tensors, as constants or as symbolic sizes. "Small" means a
// static shape of at most 256 elements. For variants and guards, see guard_builder.h.
#pragma once

#include "graph/node.h"
#include "reference/guard_builder.h"

#include <unordered_map>

namespace sartor {

/// Evaluates small tensors without running the graph, so that a model's shape computations (such as
/// Shape, Gather and Concat) become expressions over symbols. No node may be erased from the graph
/// while this object is in use. Queries may add ops, such as checks, at the graph's insertion
/// point.
class KnownValues {
public:
  /// `guard_builder` must outlive this object.
  explicit KnownValues(GuardBuilder &guard_builder) : guard_builder_(guard_builder) {}

  /// The elements, if the tensor is a constant of any size, or is small and follows from constants
  /// and from what has been assumed. Records no guard.
  std::optional<Array> constant(const Tensor &tensor) { return lookup(tensor).constant; }
  /// The elements of a small int32, int64 or bool tensor, in row-major order, as expressions over
  /// symbols. The result lists values, and is not the tensor's shape. Empty if any is unknown.
  std::optional<Shape> sizes(const Tensor &tensor);

  /// Like `sizes`, but binds fresh symbols to the elements that are known only at run time. The
  /// tensor must hold integers, and its own shape is `assumed`. Unless `may_be_negative`, a run in
  /// which a bound element is negative fails.
  Shape bound_sizes(const Tensor &tensor, bool may_be_negative);
  /// Forces the elements to be constants, as a rank or an axis needs. Whatever they need of the
  /// run's shapes and small inputs is read from the run, and recorded as guards; without a run,
  /// that throws `NeedsInputs`. Integers and bools that depend on other data are guessed if
  /// `guess_site` is set (see `GuardBuilder::guess`), and anything else throws an `Error`.
  Array assumed(const Tensor &tensor);
  /// Likewise, for one size.
  int64_t assumed(const Dim &size);
  /// Whether a run's inputs are available to `assumed`.
  bool has_inputs() const { return guard_builder_.has_inputs(); }
  GuardBuilder &guard_builder() const { return guard_builder_; }

  /// The node that is being imported. Its guesses are checked in `graph`, and are identified across
  /// variants by `name` and their number, which `guesses` counts.
  struct GuessSite {
    Graph graph;
    std::string name;
    int guesses = 0;
  };
  /// Not owned. While it is null, nothing is guessed.
  GuessSite *guess_site = nullptr;

  /// Runs `build`, which fills a block, and then forgets the values found meanwhile, since they may
  /// not hold outside the block.
  std::vector<Tensor> in_block(const std::function<std::vector<Tensor>()> &build);

private:
  /// At most one is set; neither if the elements are unknown.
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
  /// The symbolic result of a view, a concatenation or a `take`.
  std::optional<Shape> move_sizes(const Node &node);
  /// The symbolic result of an elementwise op.
  std::optional<Shape> combine_sizes(const Node &node);
  void bind_parts(const Tensor &tensor, bool may_be_negative, int depth);
  /// Whether no guard on the inputs can determine the value, so that it must be guessed.
  bool rests_on_data(const Dim &size);
  bool rests_on_data(const Tensor &tensor);
  int64_t guessed(const Dim &size);
  std::optional<Array> guessed(const Tensor &tensor);
  void assume_length(const Tensor &tensor);
  /// Assumes the values of the small inputs that `tensor` depends on and, with `sizes_too`, the
  /// symbolic sizes that it reads as values.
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
