// Runs the model with every node's results as outputs, and then as it is, since a tensor that is an
// output cannot be stitched away.
#include "analysis/compare.h"

#include "analysis/source_nodes.h"
#include "compiler/graph_files.h"
#include "graph/rewrite.h"
#include "graph/rules.h"
#include "runtime/exec/inputs.h"
#include "support/dtype/element.h"

namespace sartor::analysis {
namespace {

constexpr double usual_tolerance = 1e-3, small_float_tolerance = 3e-2;

/// A complex number counts as two.
std::vector<double> numbers_in(const Array &array) {
  if (!is_complex(array.dtype())) return get_elements<double>(array);
  return get_elements<double>(Array::view(DType::float32, {array.size(), 2}, array.bytes()));
}

/// 2 for a NaN, or else 1 for an infinity.
int severity_of(const Array &array) {
  int worst = 0;
  if (is_float(array.dtype()) || is_complex(array.dtype()))
    for (double x : numbers_in(array))
      worst = std::max(worst, std::isnan(x) ? 2 : std::isinf(x) ? 1 : 0);
  return worst;
}

Ints index_of(int64_t number, const Array &array) {
  Ints index = row_major_strides(array.shape());
  number /= is_complex(array.dtype()) ? 2 : 1;
  for (size_t axis = 0; axis < index.size(); ++axis)
    index[axis] = number / index[axis] % array.shape()[axis];
  return index;
}

/// Describes how `actual` differs from `expected`; empty if they agree within the tolerance.
std::string difference(const Array &actual, const Array &expected, std::optional<double> given) {
  if (actual.shape() != expected.shape() ||
      is_complex(actual.dtype()) != is_complex(expected.dtype()))
    return message("expected ", type_of(expected), ", got ", type_of(actual));
  bool is_exact = !is_float(actual.dtype()) && !is_complex(actual.dtype());
  double tolerance = given.value_or(0);
  if (!given && !is_exact)
    tolerance = dtype_size(actual.dtype()) < 4 ? small_float_tolerance : usual_tolerance;
  std::vector<double> ours = numbers_in(actual), theirs = numbers_in(expected);
  double largest = 0, farthest = 0;
  size_t worst = 0;
  for (size_t i = 0; i < ours.size(); ++i) {
    if (std::isfinite(theirs[i])) largest = std::max(largest, std::abs(theirs[i]));
    if (ours[i] == theirs[i] || (std::isnan(ours[i]) && std::isnan(theirs[i]))) continue;
    double distance = std::isnan(ours[i] - theirs[i]) ? INFINITY : std::abs(ours[i] - theirs[i]);
    if (distance > farthest) std::tie(farthest, worst) = std::pair(distance, i);
  }
  if (farthest <= tolerance * largest) return {};
  return message("at ", index_of(static_cast<int64_t>(worst), actual), " expected ", theirs[worst],
                 ", got ", ours[worst], ", where the largest value is ", largest);
}

class Comparison {
public:
  Comparison(const Subject &subject, std::optional<double> tolerance)
      : subject_(subject), tolerance_(tolerance), nodes_(source_nodes(subject.graph)) {
    for (size_t node = 0; node < nodes_.size(); ++node)
      for (const SourceNode::Result &result : nodes_[node].results)
        if (result.tensor.type().is_tensor()) probes_.push_back({node, result});
  }

  CompareReport run(const std::optional<NamedArrays> &arrays, const std::string &arrays_name) {
    Ints all = axis_range(0, std::ssize(probes_));
    apart_ = values_of(all, subject_.options);
    Values expected =
        arrays ? values_in(*arrays, arrays_name) : values_of(all, {.device = "reference"});
    CompareReport report{std::ssize(expected), {}};
    if (std::optional<Finding> found = first_non_finite()) report.findings.push_back(*found);
    std::optional<Finding> differing = first_difference(expected);
    if (!differing) differing = first_stitched_difference();
    if (differing) report.findings.push_back(*differing);
    return report;
  }

private:
  struct Probe {
    size_t node;
    SourceNode::Result result;
  };
  /// By the probe's number.
  using Values = std::map<int64_t, Array>;

  /// The values of these probes, from a run that outputs them beside the model's own outputs.
  Values values_of(const Ints &numbers, const CompileOptions &options) {
    Graph copy;
    TensorMap map;
    for (const Node &node : body_of(subject_.graph).nodes()) replay(node, copy, map);
    for (int64_t number : numbers)
      copy.output(message("compare:", number), map.at(id_of(probes_[number].result.tensor)));
    Program program = compile(copy, options);
    NamedValues outputs = program.run_values(subject_.inputs);
    kernels_ = program.placement();
    Values values;
    for (auto output = outputs.end() - std::ssize(numbers); int64_t number : numbers)
      values[number] = std::get<Array>(output++->second);
    return values;
  }

  Values values_in(const NamedArrays &arrays, const std::string &arrays_name) const {
    Values values;
    std::set<std::string> used;
    for (int64_t number = 0; number < std::ssize(probes_); ++number)
      for (const std::string &name : probes_[number].result.names)
        if (const Array *array = arrays.find(name)) values[number] = *array, used.insert(name);
    // This fails with the nearest name, unless the tensor is a weight.
    for (const auto &[name, array] : arrays)
      if (!used.contains(name)) in_context(arrays_name, [&] { subject_.graph.tensor(name); });
    if (values.empty())
      fail(arrays_name, ": expected arrays with the names of the model's tensors, got none");
    return values;
  }

  Finding finding(const char *kind, int64_t number, const std::string &detail) const {
    const auto &[node, result] = probes_[number];
    return {kind, nodes_[node].source_loc.str(), result.names.empty() ? "" : result.names[0],
            detail};
  }

  /// A node that receives an infinity, as from a mask, is not reported as its cause.
  std::optional<Finding> first_non_finite() const {
    std::vector<int> severities(nodes_.size());
    for (const auto &[number, value] : apart_) {
      const SourceNode &node = nodes_[probes_[number].node];
      int own = severity_of(value), given = node.kind == SourceNode::Kind::input ? 1 : 0;
      severities[probes_[number].node] = std::max(severities[probes_[number].node], own);
      if (own == 0) continue;
      for (size_t source : node.sources) given = std::max(given, severities[source]);
      for (const Tensor &x : node.leaves)
        if (auto constant = match<ops::Constant>(x))
          given = std::max(given, std::min(severity_of(constant->value), 1));
      if (own <= given) continue;
      std::vector<double> numbers = numbers_in(value);
      auto first = std::ranges::find_if(
          numbers, [&](double x) { return own == 2 ? std::isnan(x) : std::isinf(x); });
      return finding(own == 2 ? "nan" : "infinite", number,
                     message("at ", index_of(first - numbers.begin(), value),
                             " expected a finite value, got ", *first));
    }
    return {};
  }

  std::optional<Finding> first_difference(const Values &expected) const {
    for (const auto &[number, value] : expected)
      if (std::string detail = difference(apart_.at(number), value, tolerance_); !detail.empty())
        return finding("differs", number, detail);
    return {};
  }

  /// The nodes that `node` needs, and itself.
  std::vector<bool> ancestry_of(size_t node) const {
    std::vector<bool> is_needed(nodes_.size());
    is_needed[node] = true;
    for (size_t later = node + 1; later-- > 0;)
      for (size_t source : is_needed[later] ? nodes_[later].sources : std::vector<size_t>())
        is_needed[source] = true;
    return is_needed;
  }

  /// Compares these probes in a run that outputs nothing else, so that all earlier ops stay
  /// stitched.
  std::optional<Finding> stitched_difference(const Ints &numbers, size_t &node) {
    for (const auto &[number, value] : values_of(numbers, subject_.options)) {
      std::string detail = difference(value, apart_.at(number), tolerance_);
      if (detail.empty()) continue;
      Finding found = finding("stitched", number, detail);
      node = probes_[number].node;
      for (const KernelPlacement &entry : kernels_)
        if (contains(entry.nodes, nodes_[node].source_loc.str())) found.kernel = entry.kernel;
      return found;
    }
    return {};
  }

  /// Bisects over the ancestors of a wrong output.
  std::optional<Finding> first_stitched_difference() {
    auto probes_where = [&](const std::function<bool(const Probe &)> &holds) {
      Ints numbers = axis_range(0, std::ssize(probes_));
      std::erase_if(numbers, [&](int64_t number) { return !holds(probes_[number]); });
      return numbers;
    };
    size_t wrong = 0;
    std::optional<Finding> found = stitched_difference(
        probes_where([](const Probe &probe) {
          return std::ranges::any_of(users_of(probe.result.tensor), &Node::is<ops::Output>);
        }),
        wrong);
    for (std::vector<bool> is_right(nodes_.size()); found;) {
      std::vector<bool> ancestry = ancestry_of(wrong);
      Ints open = probes_where([&](const Probe &probe) {
        return ancestry[probe.node] && probe.node != wrong && !is_right[probe.node];
      });
      if (open.empty()) break;
      size_t middle = probes_[open[open.size() / 2]].node;
      if (std::optional<Finding> earlier = stitched_difference(
              probes_where([&](const Probe &probe) { return probe.node == middle; }), wrong))
        found = earlier;
      else
        for (size_t node = 0; bool is_before : ancestry_of(middle))
          is_right[node] = is_right[node] || is_before, ++node;
    }
    return found;
  }

  const Subject &subject_;
  std::optional<double> tolerance_;
  std::vector<SourceNode> nodes_;
  std::vector<Probe> probes_;
  /// The values from the run in which every probe is an output.
  Values apart_;
  /// The kernels of the latest run.
  std::vector<KernelPlacement> kernels_;
};

} // namespace

CompareReport compare_subject(const Subject &subject, const std::optional<NamedArrays> &expected,
                              const std::string &expected_name, std::optional<double> tolerance) {
  return Comparison(subject, tolerance).run(expected, expected_name);
}

} // namespace sartor::analysis

sartor::CompareReport sartor::compare(const Graph &graph, const NamedValues &inputs,
                                      const CompareOptions &options) {
  if (double tolerance = options.tolerance.value_or(0); tolerance < 0 || !std::isfinite(tolerance))
    fail("expected a finite tolerance from 0, got ", tolerance);
  return with_checked_weights(graph, [&] {
    analysis::Subject subject(graph, options.function, options.compile, inputs);
    return analysis::compare_subject(subject, options.expected, "the expected arrays",
                                     options.tolerance);
  });
}
