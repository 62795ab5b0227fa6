// Chooses each layer's initial precision, before any error is measured.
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
  /// Why the layer has a higher precision than was requested; empty if it does not. See
  /// `WiderLayer::reason`.
  std::string_view reason = {};
  /// The user chose this precision, so the search does not change it.
  bool is_pinned = false;
};
/// One choice for each layer, indexed like `Layers`.
using PrecisionPlan = std::vector<Choice>;

/// Gives each layer the precision `wanted` if it supports that, and then applies the structural
/// rules and the per-layer overrides in `options`. Throws for a name that matches no layer.
PrecisionPlan initial_plan(const FloatModel &model, Precision wanted,
                           const QuantizeOptions &options);

bool supports_dynamic(const Layer &layer);
inline bool has_int8_activations(Precision precision) {
  return precision == Precision::int8_static || precision == Precision::int8_dynamic;
}

IntegerOps integer_ops_of(const FloatModel &model, const PrecisionPlan &plan);
std::vector<WiderLayer> wider_layers(const Layers &layers, const PrecisionPlan &plan);

} // namespace sartor::quantizer
