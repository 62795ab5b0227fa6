// The interface of the rules that import ATen ops, and the rule tables.
#pragma once

#include "graph/rules.h"
#include "import/torch/numbers.h"
#include "import/torch/scope.h"

namespace sartor::torch {

using Tensors = std::vector<Tensor>;

/// How an op's results share memory with the argument that `Call::viewed` gives.
enum class Sharing : uint8_t {
  none,
  /// They show some of its elements, or all in another order. The rule must work on any type.
  view,
  /// The result shows all its elements in the same order.
  reshape,
  /// Like `reshape` where the traced type and strides allow it, and otherwise a copy.
  if_possible
};

/// One node, as its rule sees it. Arguments go by their names in the op's schema, and one that is
/// None counts as left out. An accessor without a fallback throws if its argument is left out or of
/// the wrong kind. An argument that the rule does not read is an error, except for those that only
/// place a tensor in memory, and `dtype`, which `result_type` reflects.
class Call {
public:
  using Name = std::string_view;

  Call(const FxNode &node, Scope &scope);

  const FxNode &node() const { return *node_; }
  /// As in "aten.div.Tensor_mode".
  std::string_view overload() const;
  bool has(Name name) const;
  /// Marks arguments that cannot affect the result as read.
  void ignore(std::initializer_list<Name> names);
  const Value &value(Name name);
  /// The first argument, whatever its name.
  const Value &first() const;
  /// All arguments in order, for an op whose arguments have no names.
  std::vector<Value> positional();

  Tensor input(Name name = "self");
  /// A null tensor if the argument is left out.
  Tensor optional_input(Name name) { return has(name) ? input(name) : Tensor(); }
  /// An entry that is None gives a null tensor.
  Tensors inputs(Name name);
  /// A tensor or a number, converted to `dtype`. A null tensor if the argument is left out.
  Tensor converted(Name name, DType dtype);
  /// A tensor or a number, converted to the `working_type` of the result. That is PyTorch's type
  /// promotion for arithmetic.
  Tensor operand(Name name = "self");
  Tensor operand(Name name, double fallback);
  /// The type to which PyTorch promotes these tensors and numbers, as for a comparison.
  DType promoted_type(std::initializer_list<Name> names);

  /// An int or a SymInt.
  Dim size(Name name);
  Dim size(Name name, const Dim &fallback) { return has(name) ? size(name) : fallback; }
  /// A list of those. A lone one counts as a list, and so does an argument that is left out.
  Shape sizes(Name name);

  // Arguments that must be constant.
  int64_t integer(Name name);
  int64_t integer(Name name, int64_t fallback) { return has(name) ? integer(name) : fallback; }
  Ints integers(Name name);
  /// One entry for each of `count` spatial axes, from a list that may hold just one, or none.
  Ints per_axis(Name name, int64_t count, int64_t fallback);
  /// A non-negative axis of a tensor of this rank. A scalar counts as a vector, as in PyTorch.
  int64_t axis(Name name, int64_t rank, int64_t fallback = 0);
  bool flag(Name name, bool fallback = false) { return integer(name, fallback ? 1 : 0) != 0; }
  double real(Name name);
  double real(Name name, double fallback) { return has(name) ? real(name) : fallback; }
  std::string text(Name name, const std::string &fallback = "");

  /// What the graph declares for a tensor argument or a result, such as its traced strides.
  const TensorMeta &meta(Name name) const;
  const TensorMeta &first_meta() const;
  const TensorMeta &result_meta(size_t index = 0) const;
  DType result_type(size_t index = 0) const { return result_meta(index).dtype(); }
  /// Throws if a size is not known before the result is. A rule for a view must not use it.
  Shape declared_shape(size_t index = 0) const;
  size_t result_count() const { return node_->outputs.size(); }
  /// Whether anything reads this result. If not, a rule may leave it out, or give a null tensor.
  bool needs(size_t index) const;

  /// A generator state for one draw.
  Tensor random_state() const { return scope->import.random_state(); }

  /// The argument that a result may be a view of: the first tensor, or its own entry of a list.
  const Value &viewed(size_t result) const;
  /// The same call with `x` in place of that argument.
  Call with_viewed(size_t result, const Tensor &x) const;
  void expect_all_read() const;

  Graph graph;
  /// It starts as the rule's. A rule whose op is a view only for some arguments sets it.
  Sharing sharing = Sharing::none;
  /// It does not outlive its graph's import, so a rule for a view must not use it.
  Scope *scope;

private:
  struct Argument {
    Value value;
    bool is_read = false;
  };
  std::optional<size_t> index_of(Name name) const;

  const FxNode *node_;
  const FxGraph *fx_;
  std::vector<Argument> arguments_;
};

/// The scope converts each tensor to the type that the graph declares, and checks its shape.
struct Results {
  Results() = default;
  Results(const Tensor &tensor) : values{Value::of_tensor(tensor)} {}
  Results(const Tensors &tensors);
  Results(const Value &value) : values{value} {}
  Results(std::vector<Value> list) : values(std::move(list)) {}
  std::vector<Value> values;
};

/// A rule also serves the op's in-place form ("aten.add_"), its overloads with `out`, and for a
/// view the form that copies ("aten.slice_copy").
struct Rule {
  /// "aten.add" serves all overloads, unless one has a rule of its own, as "aten.view.dtype" has.
  std::string_view op;
  Results (*build)(Call &);
  Sharing sharing = Sharing::none;
  /// For a view: the first argument, with `part` where the view looks. Without it, a write through
  /// the view is a scatter.
  Tensor (*update)(Call &, const Tensor &part) = nullptr;
};

std::vector<Rule> activation_rules();
std::vector<Rule> attention_rules();
std::vector<Rule> backward_rules();
std::vector<Rule> control_rules();
std::vector<Rule> convolution_rules();
std::vector<Rule> creation_rules();
std::vector<Rule> distance_rules();
std::vector<Rule> elementwise_rules();
std::vector<Rule> fourier_rules();
std::vector<Rule> indexing_rules();
std::vector<Rule> linalg_rules();
std::vector<Rule> loss_rules();
std::vector<Rule> normalize_rules();
std::vector<Rule> pooling_rules();
std::vector<Rule> quantize_rules();
std::vector<Rule> random_rules();
std::vector<Rule> rearrange_rules();
std::vector<Rule> recurrent_rules();
std::vector<Rule> reduce_rules();
std::vector<Rule> resize_rules();
std::vector<Rule> selecting_rules();
std::vector<Rule> slicing_rules();
std::vector<Rule> sorting_rules();
std::vector<Rule> special_rules();
std::vector<Rule> view_rules();

enum class Form : uint8_t { plain, in_place, copy };
/// The rule is null if the target has none.
std::pair<const Rule *, Form> find_rule(std::string_view target);

/// Overwrites a tensor argument, and so all that shares its memory. Returns its new value.
Value write_to(const Value &target, const Tensor &value);
/// The type in which PyTorch computes a result of `dtype`: float32 for the narrower floats. Sartor
/// has no arithmetic on bools, so for them it is uint8.
DType working_type(DType dtype);
/// Converts `x`, unless it has that type already or is null.
Tensor with_dtype(const Tensor &x, DType dtype);

// Defined with their op families.
/// The axes of `x` that the argument `dim` names. None mean all, and a scalar has none.
Axes reduced_axes(Call &n, const Tensor &x);
/// The norm of any order `p`, as `torch.linalg.vector_norm` defines it.
Tensor p_norm(const Tensor &x, double p, const Axes &axes, bool keeps_axes = false);
/// x * log(y) from `logarithm`, and 0 where x is 0, unless the logarithm's argument `y` is NaN.
Tensor times_logarithm(const Tensor &x, const Tensor &y, const Tensor &logarithm);
/// Zeros elements of `x` at the given rate, which may be 0 or 1, and scales the others up.
Tensor dropped_out(Call &n, const Tensor &x, double rate);

} // namespace sartor::torch
