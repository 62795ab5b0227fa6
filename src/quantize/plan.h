// Chooses each layer's initial precision, before any error is measured.
#pragma once

#include "quantize/integer_ops.h"
#include "quantize/model.h"
#include "sartor/quantize.h"

namespace sartor::quantizer {

/// From the lowest precision to the highest. With the `_weights` precisions, activations stay
/// floats.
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
  /// The user chose this precision, so the error-driven search of search.h does not change it.
  bool is_pinned = false;
};
/// One choice for each layer, indexed like `Layers`.
using PrecisionPlan = std::vector<Choice>;

/// Gives each layer the precision `wanted`, or a higher one if it does not support that. With
/// `options.widen`, int4 then becomes `int8_weights` for tied embeddings, for layers with at most a
/// quarter of the mean number of weights, and for output layers unless they hold half of all
/// weights. The layers named in `keep_int8`, and then in `keep_float`, override all that. Throws
/// for a name in those that matches no layer.
PrecisionPlan initial_plan(const FloatModel &model, Precision wanted,
                           const QuantizeOptions &options);

/// Whether the layer can take `int8_dynamic`.
bool supports_dynamic(const Layer &layer);
inline bool has_int8_activations(Precision precision) {
  return precision == Precision::int8_static || precision == Precision::int8_dynamic;
}

/// The ops that run on integers under this plan.
IntegerOps integer_ops_of(const FloatModel &model, const PrecisionPlan &plan);
/// For the report: the layers whose choice has a `reason`.
std::vector<WiderLayer> wider_layers(const Layers &layers, const PrecisionPlan &plan);

} // namespace sartor::quantizer
