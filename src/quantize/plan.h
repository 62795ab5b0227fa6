// The precision of each layer, before anything is measured.
#pragma once

#include "quantize/integer_ops.h"
#include "quantize/model.h"
#include "sartor/quantize.h"

namespace sartor::quantizer {

enum class Precision : uint8_t {
  int4_weights,
  /// int8 weights, and int8 activations over a calibrated range.
  int8_static,
  /// int8 weights, and int8 activations with a scale that each run computes for each row.
  int8_dynamic,
  int8_weights,
  unquantized
};

struct Choice {
  Precision precision;
  /// Why the layer is wider than was asked for; empty if it is not. See `WiderLayer::reason`.
  std::string_view reason = {};
  /// The user chose it, so measurements leave it alone.
  bool is_pinned = false;
};
/// By the index of the layer.
using PrecisionPlan = std::vector<Choice>;

/// Gives each layer `wanted` if it can take that, and then applies the structural rules and the
/// layers that `options` name. Refuses a name that matches no layer.
PrecisionPlan initial_plan(const FloatModel &model, Precision wanted,
                           const QuantizeOptions &options);

bool supports_dynamic(const Layer &layer);
inline bool has_int8_activations(Precision precision) {
  return precision == Precision::int8_static || precision == Precision::int8_dynamic;
}

IntegerOps integer_ops_of(const FloatModel &model, const PrecisionPlan &plan);
std::vector<WiderLayer> wider_layers(const Layers &layers, const PrecisionPlan &plan);

} // namespace sartor::quantizer
