// Calibrates a graph, quantises it, and measures what that does to its outputs.
#include "sartor/quantize.h"

#include "base/element.h"
#include "base/random_array.h"
#include "compiler/graph_files.h"
#include "compiler/pinned_copy.h"
#include "export/tosa/constants.h"
#include "graph/rebuild.h"
#include "graph/rules.h"
#include "quantize/rewriter.h"
#include "sartor/compile.h"

namespace sartor {
namespace {

using namespace quantizer;
using Runs = std::vector<NamedValues>;

void collect_layers(const Block &block, tosa::Constants &constants, Layers &layers) {
  for (const Node &node : block.nodes()) {
    if (std::optional<Layer> layer =
            Layer::of(node, [&](const Tensor &x) { return constants.of(x); }))
      layers.emplace(node.id(), *layer);
    for (const Block &region : node.regions()) collect_layers(region, constants, layers);
  }
}

NamedValues run_numbered(const Program &program, const Runs &runs, size_t number) {
  return in_context(message("calibration run ", number + 1),
                    [&] { return program.run_values(runs[number]); });
}

/// Each range holds 0, which padding must be able to stand for.
Calibrated calibrated(const Graph &graph, IntegerOps ops, const Runs &runs) {
  std::vector<Tensor> sources = ops.range_sources();
  TensorNames names;
  auto name_of = [](size_t i) { return message("range ", i); };
  for (size_t i = 0; i < sources.size(); ++i) names[id_of(sources[i])].push_back(name_of(i));
  Graph probe = rebuild(body_of(graph), {.names = names});
  copy_details(graph, probe);
  for (size_t i = 0; i < sources.size(); ++i) {
    Tensor x = probe.tensor(name_of(i));
    probe.output(name_of(i) + " of the run", stack({minimum(min(x), 0), maximum(max(x), 0)}));
  }
  Program program = compile(probe, {.cache = false});
  Calibrated result{std::move(ops), {}};
  for (size_t run = 0; run < runs.size(); ++run) {
    NamedValues outputs = run_numbered(program, runs, run);
    for (size_t i = 0; i < sources.size(); ++i) {
      std::vector<float> ends =
          get_elements<float>(std::get<Array>(outputs[outputs.size() - sources.size() + i].second));
      if (!std::isfinite(ends[1] - ends[0]))
        fail(producer_of(sources[i]).value().origin(),
             ": expected finite values in calibration run ", run + 1, ", got ", ends[0], " to ",
             ends[1]);
      Range &range = result.ranges[id_of(sources[i])];
      range = {std::min(range.lowest, ends[0]), std::max(range.highest, ends[1])};
    }
  }
  return result;
}

class ErrorTally {
public:
  void add(const Array &expected, const Array &actual) {
    for (int64_t i = 0; i < std::min(expected.size(), actual.size()); ++i) {
      auto wanted = get_element<double>(expected, i),
           difference = std::abs(get_element<double>(actual, i) - wanted);
      if (!std::isfinite(wanted)) continue;
      if (!(difference <= largest_difference_))
        largest_difference_ = std::isnan(difference) ? HUGE_VAL : difference;
      largest_ = std::max(largest_, std::abs(wanted));
      squares_ += wanted * wanted;
      squared_differences_ += difference * difference;
    }
  }

  OutputError of(const std::string &name) const {
    auto share = [](double part, double whole) { return part == 0 ? 0 : part / whole; };
    return {name, share(largest_difference_, largest_),
            std::sqrt(share(squared_differences_, squares_))};
  }

private:
  double largest_ = 0, largest_difference_ = 0, squares_ = 0, squared_differences_ = 0;
};

std::vector<OutputError> errors_between(const Graph &original, const Graph &quantized,
                                        const Runs &runs) {
  std::array programs{compile(original, {.cache = false}), compile(quantized, {.cache = false})};
  std::vector<Port> ports = programs[0].outputs();
  std::vector<ErrorTally> tallies(ports.size());
  for (size_t run = 0; run < runs.size(); ++run) {
    std::array outputs{run_numbered(programs[0], runs, run), run_numbered(programs[1], runs, run)};
    for (size_t i = 0; i < ports.size(); ++i)
      if (ports[i].type.is_tensor())
        tallies[i].add(std::get<Array>(outputs[0][i].second),
                       std::get<Array>(outputs[1][i].second));
  }
  std::vector<OutputError> errors;
  for (size_t i = 0; i < ports.size(); ++i)
    if (ports[i].type.is_tensor()) errors.push_back(tallies[i].of(ports[i].name));
  return errors;
}

/// Empty where the model does not run on made-up inputs.
std::vector<OutputError> errors_at_random(const Graph &original, const Graph &quantized) {
  std::mt19937_64 generator; // NOLINT(bugprone-random-generator-seed): the report should repeat.
  Bindings bindings;
  NamedValues inputs;
  try {
    auto usual_shape = [&](const std::string &name) { return original.details(name).usual_shape; };
    choose_sizes(original.inputs(), usual_shape, bindings);
    for (const Port &port : original.inputs()) {
      inputs.emplace_back(
          port.name, random_array(port.type.dtype, evaluate(port.type.shape, bindings), generator));
    }
    return errors_between(original, quantized, {inputs});
  } catch (const Error &) {
    return {};
  }
}

Quantization quantize_and_measure(const Graph &graph, const std::string &to,
                                  const QuantizeOptions &options) {
  expect_choice("to", to, {"int8", "int8-weights", "int4-weights"});
  const Runs &runs = options.calibration;
  if (to == "int8" && runs.empty()) fail("expected calibration inputs for int8, got none");
  if (to == "int8" && graph.functions().size() > 1)
    fail("expected a graph of one function for int8, got ", graph.functions());
  Graph source = pinned_copy(graph, {.dims = options.dims, .constants = options.constants}, "");
  tosa::Constants constants;
  Layers layers;
  collect_layers(body_of(source), constants, layers);
  if (layers.empty())
    fail("expected a convolution, a matrix product or an embedding with constant float weights, "
         "got none");
  std::optional<Calibrated> activations;
  if (to == "int8")
    activations = calibrated(
        source,
        IntegerOps(source, layers, [&](const Tensor &x) { return constants.of(x).has_value(); }),
        runs);
  Quantization result =
      quantized_copy(source, layers, to == "int4-weights" ? DType::int4 : DType::int8, activations);
  copy_details(source, result.graph);
  result.errors = runs.empty() ? errors_at_random(source, result.graph)
                               : errors_between(source, result.graph, runs);
  return result;
}

} // namespace

Quantization quantize_graph(const Graph &graph, const std::string &to,
                            const QuantizeOptions &options) {
  return with_checked_weights(graph, [&] { return quantize_and_measure(graph, to, options); });
}

} // namespace sartor
