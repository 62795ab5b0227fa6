// `sartor compare`. It runs the model with every node's results as outputs, and then as it is,
// since a tensor that is an output cannot be stitched away.
#include "compiler/graph_files.h"
#include "graph/rewrite.h"
#include "graph/rules.h"
#include "runtime/exec/inputs.h"
#include "sartor/array_files.h"
#include "sartor/source_nodes.h"
#include "support/dtype/element.h"

#include <iostream>
#include <nlohmann/json.hpp>

namespace sartor::cli {
namespace {

using Json = nlohmann::ordered_json;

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
std::string difference(const Array &actual, const Array &expected, double tolerance) {
  if (actual.shape() != expected.shape() ||
      is_complex(actual.dtype()) != is_complex(expected.dtype()))
    return message("expected ", type_of(expected), ", got ", type_of(actual));
  bool is_exact = !is_float(actual.dtype()) && !is_complex(actual.dtype());
  if (tolerance == 0 && !is_exact)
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
  Comparison(const Subject &subject, const ModelArguments &arguments)
      : subject_(subject), arguments_(arguments), nodes_(source_nodes(subject.graph)) {
    for (size_t node = 0; node < nodes_.size(); ++node)
      for (const SourceNode::Result &result : nodes_[node].results)
        if (result.tensor.type().is_tensor()) probes_.push_back({node, result});
  }

  Json run() {
    Ints all = axis_range(0, std::ssize(probes_));
    apart_ = values_of(all, subject_.options);
    Json findings = Json::array();
    auto add = [&](const Json &finding) {
      if (!finding.is_null()) findings.push_back(finding);
    };
    add(first_non_finite());
    Json differing = first_difference(expected_values(all));
    add(differing.is_null() ? first_stitched_difference() : differing);
    return {{"against", arguments_.against}, {"tensors", compared_}, {"findings", findings}};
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

  Values expected_values(const Ints &all) {
    if (arguments_.against == "reference") return values_of(all, {.device = "reference"});
    NamedArrays arrays = load_arrays(arguments_.against);
    Values values;
    std::set<std::string> used;
    for (int64_t number : all)
      for (const std::string &name : probes_[number].result.names)
        if (const Array *array = arrays.find(name)) values[number] = *array, used.insert(name);
    // This fails with the nearest name, unless the tensor is a weight.
    for (const auto &[name, array] : arrays)
      if (!used.contains(name))
        in_context(arguments_.against, [&] { subject_.graph.tensor(name); });
    if (values.empty())
      fail(arguments_.against, ": expected arrays with the names of the model's tensors, got none");
    return values;
  }

  Json finding(const char *kind, int64_t number, const std::string &detail) const {
    const auto &[node, result] = probes_[number];
    return {{"kind", kind},
            {"node", nodes_[node].source_loc},
            {"tensor", result.names.empty() ? "" : result.names[0]},
            {"detail", detail}};
  }

  /// A node that receives an infinity, as from a mask, is not reported as its cause.
  Json first_non_finite() const {
    std::vector<int> severities(nodes_.size());
    for (const auto &[number, value] : apart_) {
      const SourceNode &node = nodes_[probes_[number].node];
      int own = severity_of(value), given = node.op == "input" ? 1 : 0;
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

  Json first_difference(const Values &expected) {
    compared_ = expected.size();
    for (const auto &[number, value] : expected)
      if (std::string detail = difference(apart_.at(number), value, arguments_.tolerance);
          !detail.empty())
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
  Json stitched_difference(const Ints &numbers, size_t &node) {
    for (const auto &[number, value] : values_of(numbers, subject_.options)) {
      std::string detail = difference(value, apart_.at(number), arguments_.tolerance);
      if (detail.empty()) continue;
      Json found = finding("stitched", number, detail);
      node = probes_[number].node;
      for (const KernelPlacement &entry : kernels_)
        if (!source_locs_in(entry.kernel, {nodes_[node].source_loc}).empty())
          found["kernel"] = entry.kernel;
      return found;
    }
    return {};
  }

  /// Bisects over the ancestors of a wrong output.
  Json first_stitched_difference() {
    auto probes_where = [&](const std::function<bool(const Probe &)> &holds) {
      Ints numbers = axis_range(0, std::ssize(probes_));
      std::erase_if(numbers, [&](int64_t number) { return !holds(probes_[number]); });
      return numbers;
    };
    size_t wrong = 0;
    Json found = stitched_difference(probes_where([](const Probe &probe) {
                                       return std::ranges::any_of(users_of(probe.result.tensor),
                                                                  &Node::is<ops::Output>);
                                     }),
                                     wrong);
    for (std::vector<bool> is_right(nodes_.size()); !found.is_null();) {
      std::vector<bool> ancestry = ancestry_of(wrong);
      Ints open = probes_where([&](const Probe &probe) {
        return ancestry[probe.node] && probe.node != wrong && !is_right[probe.node];
      });
      if (open.empty()) break;
      size_t middle = probes_[open[open.size() / 2]].node;
      if (Json earlier = stitched_difference(
              probes_where([&](const Probe &probe) { return probe.node == middle; }), wrong);
          !earlier.is_null())
        found = earlier;
      else
        for (size_t node = 0; bool is_before : ancestry_of(middle))
          is_right[node] = is_right[node] || is_before, ++node;
    }
    return found;
  }

  const Subject &subject_;
  const ModelArguments &arguments_;
  std::vector<SourceNode> nodes_;
  std::vector<Probe> probes_;
  /// The values from the run in which every probe is an output.
  Values apart_;
  /// The kernels of the latest run.
  std::vector<KernelPlacement> kernels_;
  size_t compared_ = 0;
};

void print_findings(const Json &report) {
  const std::map<std::string, std::string> verdicts{
      {"nan", "is the first to turn NaN"},
      {"infinite", "is the first to turn infinite"},
      {"differs", "is the first to differ"},
      {"stitched", "is the first to differ, but only once ops are stitched"}};
  for (const Json &finding : report["findings"]) {
    auto text = [&](const char *key) { return finding[key].get<std::string>(); };
    std::cout << text("node") << ' ' << verdicts.at(text("kind")) << '\n';
    std::cout << "  " << (text("tensor").empty() ? "its result" : quote(text("tensor"))) << ": "
              << text("detail") << '\n';
    if (finding.contains("kernel")) std::cout << "  kernel: " << text("kernel") << '\n';
  }
  if (report["findings"].empty())
    std::cout << "all " << report["tensors"] << " tensors agree with "
              << report["against"].get<std::string>() << ", and none turns NaN or infinite\n";
}

} // namespace

void compare_command(const ModelArguments &arguments) {
  Graph model = load_model(arguments);
  Json report = in_context(arguments.model, [&] {
    return with_checked_weights(
        model, [&] { return Comparison(Subject(model, arguments), arguments).run(); });
  });
  arguments.json ? print_json(report) : print_findings(report);
  if (!report["findings"].empty())
    fail(arguments.model, ": expected finite values that agree with ", arguments.against,
         ", got others from ", report["findings"][0]["node"].get<std::string>());
}

} // namespace sartor::cli
