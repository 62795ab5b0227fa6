// The interface of the rules that import ONNX nodes, and the rule tables.
#pragma once

#include "graph/rules.h"
#include "import/onnx/scope.h"

#include <set>

namespace sartor::onnx {

/// One ONNX node, as its import rule sees it. Records which attributes and inputs the rule reads,
/// so that an unread one becomes an error.
class Node {
public:
  Node(const NodeProto &proto, std::vector<Tensor> inputs, Scope &scope)
      : graph(scope.import.graph), proto_(proto), inputs_(std::move(inputs)), scope_(scope),
        known_(scope.import.known) {}

  /// Throws if the input is omitted, as `inputs` does if any is.
  Tensor input(size_t index);
  /// An empty handle if the input is omitted.
  Tensor optional_input(size_t index);
  std::vector<Tensor> inputs();
  size_t input_count() const { return inputs_.size(); }
  /// The elements of an integer scalar or vector input (not its shape), as symbolic sizes. Values
  /// known only at run time become symbols, which may be negative.
  Shape sizes(size_t index);
  /// Like `sizes`, for a tensor that the rule computed, but a run fails if a value known only at
  /// run time is negative.
  Shape sizes_of(const Tensor &tensor) { return known_.bound_sizes(tensor, false); }
  KnownValues &known_values() { return known_; }
  /// The input's value, if it is constant.
  std::optional<Array> known(size_t index) { return known_.constant(input(index)); }

  // For values that decide a rank, an axis or a mode. A value that is not constant is taken from
  // the current run's inputs and guarded, so each distinct value compiles a variant.
  Array constant(size_t index) { return known_.assumed(input(index)); }
  Ints integers(size_t index);
  int64_t assume(const Dim &size) { return known_.assumed(size); }

  /// Builds the graph attribute `name` at the current insertion point, and returns its outputs.
  /// `inputs` are matched by position.
  std::vector<Tensor> subgraph(std::string_view name, const std::vector<Tensor> &inputs);
  /// Builds a block, such as a loop body. Symbols bound inside the block are not reused outside it.
  std::vector<Tensor> in_block(const std::function<std::vector<Tensor>()> &build) {
    return known_.in_block(build);
  }
  const Tensor &random_counter() const { return scope_.import.counter; }
  size_t output_count() const { return proto_.outputs.size(); }

  bool has(std::string_view name) const;
  /// `T` is int64_t, double, std::string, a vector of one of those, Array, TypeProto or const
  /// GraphProto *. Throws if the attribute is absent or has another type.
  template <typename T>
  T attribute(std::string_view name);
  int64_t integer(std::string_view name, int64_t fallback) { return value_or(name, fallback); }
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback) != 0; }
  double real(std::string_view name, double fallback) { return value_or(name, fallback); }
  std::string text(std::string_view name, std::string fallback) {
    return value_or(name, std::move(fallback));
  }
  /// Empty where the attribute is absent.
  Ints list(std::string_view name) { return value_or(name, Ints{}); }
  /// Marks an attribute that cannot affect the result as read.
  void ignore(std::string_view name) { read_attributes_.emplace(name); }

  /// Throws if `requirement` is provably false, and adds a run-time check if it is undecided.
  void require(const Requirement &requirement) const;
  /// Whether the rule must handle runs that break `requirement`, as ONNX Runtime does: true if it
  /// provably fails, and false if it provably holds. If it is undecided, the handling would slow
  /// down other runs, so this is true only in the lenient variant, which is compiled after a run
  /// has failed such a node's checks.
  bool must_tolerate(const Requirement &requirement) const;
  void expect_all_read() const;

  Graph graph;

private:
  Tensor integer_list(size_t index);
  template <typename T>
  T value_or(std::string_view name, T fallback) {
    return has(name) ? attribute<T>(name) : std::move(fallback);
  }

  const NodeProto &proto_;
  std::vector<Tensor> inputs_;
  Scope &scope_;
  KnownValues &known_;
  std::set<std::string> read_attributes_;
  std::set<size_t> read_inputs_;
};

struct Results {
  Results(const Tensor &tensor) : tensors{tensor} {}
  Results(std::vector<Tensor> list) : tensors(std::move(list)) {}

  std::vector<Tensor> tensors;
};

/// Applies from `first_opset` until a later rule for the same op.
struct Rule {
  std::string_view op;
  int64_t first_opset;
  Results (*build)(Node &);
};

std::vector<Rule> activation_rules();
std::vector<Rule> attention_rules();
std::vector<Rule> cast_rules();
std::vector<Rule> control_rules();
std::vector<Rule> elementwise_rules();
std::vector<Rule> experimental_rules();
std::vector<Rule> fourier_rules();
std::vector<Rule> image_rules();
std::vector<Rule> indexing_rules();
std::vector<Rule> linalg_rules();
std::vector<Rule> loss_rules();
std::vector<Rule> microsoft_rules();
std::vector<Rule> ml_feature_rules();
std::vector<Rule> ml_linear_rules();
std::vector<Rule> ml_tree_rules();
std::vector<Rule> normalize_rules();
std::vector<Rule> packing_rules();
std::vector<Rule> quantize_rules();
std::vector<Rule> random_rules();
std::vector<Rule> rearrange_rules();
std::vector<Rule> recurrent_rules();
std::vector<Rule> reduce_rules();
std::vector<Rule> reshape_rules();
std::vector<Rule> scatter_rules();
std::vector<Rule> sequence_rules();
std::vector<Rule> shape_rules();
std::vector<Rule> sorting_rules();
std::vector<Rule> window_rules();

/// Reads the attributes of an integer convolution. `weights` is the index of its weights input.
IntegerConvOptions integer_conv_options(Node &n, size_t weights);

/// Applies `AveragePool` to `x`, with the node's attributes.
Tensor average_pool_of(Node &n, const Tensor &x);

// Attribute readers for the versions of these ops in other domains.
MaxPoolOptions max_pool_options(Node &n);
ConvTransposeOptions conv_transpose_options(Node &n);

/// The outputs of `CausalConvWithState`, for these operands in place of the node's own.
std::vector<Tensor> causal_conv_of(Node &n, const Tensor &x, Tensor past, const Tensor &bias);

/// An op of another domain is named "domain.Op". Null where the op, or this version of it, has no
/// rule.
const Rule *find_rule(std::string_view op, int64_t opset);

template <Tensor (*op)(const Operand &)>
Results unary(Node &n) {
  return op(n.input(0));
}

} // namespace sartor::onnx
