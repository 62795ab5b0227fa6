// What the quantiser learns from the structure of a float graph. Nothing here rests on a name.
#pragma once

#include "quantize/layers.h"

namespace sartor::quantizer {

/// How an output is compared with the float model's.
struct OutputRole {
  enum class Kind : uint8_t { values, logits, probabilities, integers };

  std::string name;
  Kind kind = Kind::values;
  /// False for key/value caches, and for what is sorted, selected or random.
  bool is_checked = true;
};

struct FloatModel {
  FloatModel(const Graph &source, ConstantOf constants);

  Graph graph;
  ConstantOf constant_of;
  Layers layers;
  /// Those that are tensors, in the order of the main function.
  std::vector<OutputRole> outputs;
  /// The indices of the layers whose results are outputs, but for a bias, a scale or a softmax.
  std::vector<size_t> output_layers;
};

/// The axis along which `output` is a longer copy of `input`, if they are a decoder's cache.
std::optional<int64_t> cache_axis(const FloatModel &model, const Port &input, const Port &output);

/// The multiplies of the matmuls and convolutions in one run. A loop's body counts once.
struct Multiplies {
  /// A symbol that `sizes` lacks counts as 1.
  Multiplies(const FloatModel &model, const Bindings &sizes);

  std::vector<double> by_layer;
  /// With those that are no layer's, such as attention's.
  double total = 0;
  /// Those that the model already has in integers.
  double in_integers = 0;
};

} // namespace sartor::quantizer
