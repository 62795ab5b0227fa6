// The interface of the rules that import Core ML ops, and the rule tables.
#pragma once

#include "graph/rules.h"
#include "import/coreml/scope.h"
#include "support/shape/polynomial.h"

#include <set>

namespace sartor::coreml {

using Tensors = std::vector<Tensor>;

/// One op, as its import rule sees it. Records which parameters the rule reads, so that an unread
/// parameter becomes an error. An accessor without a fallback throws if its parameter is missing or
/// of the wrong kind.
class Call {
public:
  Call(const Operation &operation, Scope &scope)
      : graph(scope.function), known(scope.import.known), opset(scope.opset), operation_(operation),
        scope_(scope) {}

  using Name = std::string_view;

  bool has(Name name) const;
  /// Marks a parameter that cannot affect the result as read.
  void ignore(Name name) { read_.emplace(name); }
  /// The values of a variadic parameter. `held` requires exactly one.
  std::vector<Held> all_held(Name name);
  Held held(Name name);

  /// Whether `size` is an input's symbol whose declared range proves `size` <= `limit`.
  bool is_at_most(const Dim &size, const Dim &limit) const {
    auto largest = scope_.import.largest_sizes.find(size.symbol());
    return largest != scope_.import.largest_sizes.end() && provably_at_most(largest->second, limit);
  }

  // These accessors return tensors in their working types; see `working_type`.
  Tensor input(Name name = "x");
  /// An empty handle if the parameter is omitted.
  Tensor optional_input(Name name) { return has(name) ? input(name) : Tensor(); }
  Tensors inputs(Name name);
  /// The parameter in the type in which the model stores it.
  Tensor stored(Name name);

  // Parameters that must be constant.
  Array constant(Name name);
  Ints integers(Name name);
  Ints integers(Name name, Ints fallback) {
    return has(name) ? integers(name) : std::move(fallback);
  }
  int64_t integer(Name name);
  int64_t integer(Name name, int64_t fallback) { return has(name) ? integer(name) : fallback; }
  bool flag(Name name, bool fallback = false) { return integer(name, fallback ? 1 : 0) != 0; }
  double real(Name name);
  double real(Name name, double fallback) { return has(name) ? real(name) : fallback; }
  std::string text(Name name);
  std::string text(Name name, std::string fallback) {
    return has(name) ? text(name) : std::move(fallback);
  }
  /// Throws unless the parameter is one of `choices`, ignoring case. Returns it as `choices` spells
  /// it. The first choice is the default.
  std::string choice(Name name, std::initializer_list<std::string_view> choices);

  /// The elements of an integer parameter (not its shape), as symbolic sizes. Values known only at
  /// run time become symbols, which may be negative.
  Shape sizes(Name name) { return known.bound_sizes(input(name), true); }
  /// Like `sizes`, but a run fails if a value known only at run time is negative.
  Shape counts(Name name) { return known.bound_sizes(input(name), false); }
  /// Like `counts`, for a scalar.
  Dim count(Name name);

  /// The element type of the first result, as the model states it.
  DType result_type() const;
  /// Builds block 0 or 1 of an op that has two, at the current insertion point.
  Tensors block(size_t index, const Tensors &arguments);
  const Tensor &random_counter() const { return scope_.import.random_counter; }
  void expect_all_read() const;

  Graph graph;
  KnownValues &known;
  const int opset;

private:
  Array scalar(Name name);

  const Operation &operation_;
  Scope &scope_;
  std::set<std::string, std::less<>> read_;
};

struct Results {
  Results(const Tensor &tensor) : tensors{tensor} {}
  Results(Tensors list) : tensors(std::move(list)) {}
  Tensors tensors;
  /// For a classifier, the class labels of each result.
  std::vector<std::vector<std::string>> labels;
};

/// Applies from `first_opset` until a later rule for the same op. Opsets are numbered by the iOS
/// version that introduced them.
struct Rule {
  std::string_view op;
  int first_opset;
  Results (*build)(Call &);
};

std::vector<Rule> compression_rules();
std::vector<Rule> control_rules();
std::vector<Rule> elementwise_rules();
std::vector<Rule> indexing_rules();
std::vector<Rule> layer_rules();
std::vector<Rule> list_rules();
std::vector<Rule> normalize_rules();
std::vector<Rule> random_rules();
std::vector<Rule> recurrent_rules();
std::vector<Rule> reduce_rules();
std::vector<Rule> resize_rules();
std::vector<Rule> sampling_rules();
std::vector<Rule> selecting_rules();
std::vector<Rule> shape_rules();

/// Null where the op, or this version of it, has no rule.
const Rule *find_rule(std::string_view op, int opset);
/// Why the op has no rule, worded to follow "got " in an error message.
std::string why_unsupported(std::string_view op, int opset);

/// Reorders padding from a (before, after) pair for each axis to all befores and then all afters.
Shape pads_from_pairs(const Shape &pairs);
/// Reshapes a vector to [size, 1, ...], to broadcast along `axis` of `x`. A scalar is unchanged.
Tensor along_axis(const Tensor &vector, const Tensor &x, int64_t axis);

} // namespace sartor::coreml
