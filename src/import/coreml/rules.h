// What an import rule sees of its op, and the table of rules.
#pragma once

#include "graph/rules.h"
#include "import/coreml/scope.h"
#include "support/shape/polynomial.h"

#include <set>

namespace sartor::coreml {

using Tensors = std::vector<Tensor>;

/// Notes what the rule reads, so that a parameter that it passed over becomes an error.
class Call {
public:
  Call(const Operation &operation, Scope &scope)
      : graph(scope.function), known(scope.import.known), opset(scope.opset), operation_(operation),
        scope_(scope) {}

  using Name = std::string_view;

  bool has(Name name) const;
  /// For a parameter that cannot change the result.
  void ignore(Name name) { read_.emplace(name); }
  std::vector<Held> all_held(Name name);
  Held held(Name name);

  /// Whether the model's ranges keep a size within a limit.
  bool is_at_most(const Dim &size, const Dim &limit) const {
    auto largest = scope_.import.largest_sizes.find(size.symbol());
    return largest != scope_.import.largest_sizes.end() && provably_at_most(largest->second, limit);
  }

  // These give tensors in their working types.
  Tensor input(Name name = "x");
  /// No tensor where it is left out.
  Tensor optional_input(Name name) { return has(name) ? input(name) : Tensor(); }
  Tensors inputs(Name name);
  /// As the model stores it.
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
  /// Refuses any other text. The first choice is the default.
  std::string choice(Name name, std::initializer_list<std::string_view> choices);

  /// Integers that decide a shape. What only a run gives becomes symbols, of either sign.
  Shape sizes(Name name) { return known.bound_sizes(input(name), true); }
  /// The same, where a negative one fails the run.
  Shape counts(Name name) { return known.bound_sizes(input(name), false); }
  /// The same for a scalar.
  Dim count(Name name);

  /// The element type of the first result, as the model states it.
  DType result_type() const;
  /// Builds one of the op's blocks, where ops are being added.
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
  /// For a classifier, those of each result.
  std::vector<std::vector<std::string>> labels;
};

/// Holds from `first_opset` until another rule for the op takes over. An opset is named by the
/// version of iOS that brought it.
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
/// Completes "got ...".
std::string why_unsupported(std::string_view op, int opset);

/// From a pair for each axis to the sizes before each axis, and then those after.
Shape pads_from_pairs(const Shape &pairs);
/// A vector as [size, 1, ...], so that it broadcasts along `axis` of x. A scalar stays one.
Tensor along_axis(const Tensor &vector, const Tensor &x, int64_t axis);

} // namespace sartor::coreml
