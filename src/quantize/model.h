// Analyses the structure of a float graph for the quantiser. No decision depends on a name.
#pragma once

#include "quantize/layers.h"

namespace sartor::quantizer {

/// How an output is compared with the float model's.
struct OutputRole {
  enum class Kind : uint8_t { values, logits, probabilities, integers };

  std::string name;
  Kind kind = Kind::values;
  /// Whether the error limits apply. False for key/value caches, and for sorted, selected or random
  /// outputs other than logits.
  bool is_checked = true;
};

/// The graph before quantisation, with its quantisable layers (see layers.h).
struct FloatModel {
  FloatModel(const Graph &source, ConstantOf constants);

  Graph graph;
  ConstantOf constant_of;
  Layers layers;
  /// The main function's tensor outputs, in order.
  std::vector<OutputRole> outputs;
  /// The indices of the layers that produce an output, directly or through a bias, a scale or a
  /// softmax.
  std::vector<size_t> output_layers;
};

/// If `input` and `output` are a decoder's cache, the axis along which `output` extends `input`. It
/// is judged by their types.
std::optional<int64_t> cache_axis(const FloatModel &model, const Port &input, const Port &output);

/// The multiplies of the matmuls and convolutions in one run. A loop's body counts once.
struct Multiplies {
  /// A symbol that `sizes` lacks counts as 1.
  Multiplies(const FloatModel &model, const Bindings &sizes);

  /// Indexed like `Layers`.
  std::vector<double> by_layer;
  /// Includes the matmuls that have no constant weights, such as attention's.
  double total = 0;
  /// The multiplies that the source model already does in integers.
  double in_integers = 0;
};

} // namespace sartor::quantizer
