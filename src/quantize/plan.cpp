#include "quantize/plan.h"

#include "graph/rules.h"
#include "support/suggestion.h"

#include <fnmatch.h>

namespace sartor::quantizer {
namespace {

// With a smaller K, the scales of int4 blocks would take more space than int4 saves.
constexpr int64_t min_int4_k = 16;
// A layer is small if the mean layer has this many times its weights.
constexpr int64_t small_layer_ratio = 4;

Precision supported_precision(const Layer &layer, Precision wanted) {
  using enum Precision;
  if (wanted == int4_weights && layer.weights.shape()[layer.k_axis] < min_int4_k)
    return int8_weights;
  if (wanted != int8_static) return wanted;
  if (layer.is_embedding || layer.node.result().dtype() != DType::float32) return int8_weights;
  if (!layer.is_nested) return int8_static;
  // Calibration sees no tensor inside a branch or a loop.
  return supports_dynamic(layer) ? int8_dynamic : int8_weights;
}

/// No later layer averages out an output layer's noise. Small layers, such as the key and value
/// projections of grouped-query attention, add as much noise as large ones and cost little to keep.
void widen_by_structure(const FloatModel &model, PrecisionPlan &plan) {
  const Layers &layers = model.layers;
  auto widen = [&](size_t index, std::string_view reason) {
    if (plan[index].precision == Precision::int4_weights)
      plan[index] = {Precision::int8_weights, reason};
  };
  int64_t total = 0, in_output_layers = 0;
  for (size_t i = 0; i < layers.size(); ++i) {
    total += layers[i].weights.size();
    if (contains(model.output_layers, i)) in_output_layers += layers[i].weights.size();
  }
  // Where the output layers are most of the model, widening them would undo the request.
  if (2 * in_output_layers < total)
    for (size_t index : model.output_layers) widen(index, "output layer");
  for (size_t i = 0; i < layers.size(); ++i) {
    if (layers[i].tied_to) {
      widen(i, "tied embedding");
      widen(*layers[i].tied_to, "tied embedding");
    }
    if (layers[i].weights.size() * small_layer_ratio * std::ssize(layers) <= total)
      widen(i, "small layer");
  }
}

void pin_named_layers(const Layers &layers, const std::string &pattern, Precision precision,
                      PrecisionPlan &plan) {
  auto matches = [&](const std::string &name) {
    return name == pattern || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  };
  std::vector<std::string> others;
  bool is_known = false;
  for (size_t i = 0; i < layers.size(); ++i) {
    if (std::ranges::none_of(layers[i].names, matches)) {
      others = joined(std::move(others), layers[i].names);
      continue;
    }
    plan[i] = {precision, plan[i].precision == precision ? plan[i].reason : "named", true};
    is_known = true;
  }
  if (!is_known)
    fail("unknown layer ", quote(pattern),
         ": expected the name of a layer's node, weights or result, such as ",
         quote(layers[layers.size() - 1].names[0]), suggestion(pattern, others));
}

} // namespace

PrecisionPlan initial_plan(const FloatModel &model, Precision wanted,
                           const QuantizeOptions &options) {
  PrecisionPlan plan;
  for (const Layer &layer : model.layers) plan.push_back({supported_precision(layer, wanted)});
  if (options.widen) widen_by_structure(model, plan);
  for (const std::string &name : options.keep_int8)
    pin_named_layers(model.layers, name, Precision::int8_weights, plan);
  for (const std::string &name : options.keep_float)
    pin_named_layers(model.layers, name, Precision::unquantized, plan);
  return plan;
}

bool supports_dynamic(const Layer &layer) {
  auto gemm = layer.node.as<ops::Gemm>();
  return layer.is_matmul() && layer.input_k_axis && layer.weights.dtype() == DType::float32 &&
         (!gemm || (gemm->alpha == 1 && gemm->beta == 1));
}

IntegerOps integer_ops_of(const FloatModel &model, const PrecisionPlan &plan) {
  auto is_static = [&](const Node &node) {
    std::optional<size_t> index = model.layers.index_of(node);
    return index && plan[*index].precision == Precision::int8_static;
  };
  return {model.graph, is_static,
          [&](const Tensor &x) { return model.constant_of(x).has_value(); }};
}

std::vector<WiderLayer> wider_layers(const Layers &layers, const PrecisionPlan &plan) {
  std::vector<WiderLayer> wider;
  for (size_t i = 0; i < layers.size(); ++i) {
    if (plan[i].reason.empty()) continue;
    const char *precision = plan[i].precision == Precision::int8_dynamic   ? "int8-dynamic"
                            : plan[i].precision == Precision::int8_weights ? "int8-weights"
                                                                           : "float";
    wider.push_back({layers[i].names[0], precision, std::string(plan[i].reason)});
  }
  return wider;
}

} // namespace sartor::quantizer
