// Post-training quantisation of a graph, with a report of the resulting error.
#pragma once

#include "sartor/graph.h"
#include "sartor/program.h"

#include <optional>

namespace sartor {

struct QuantizeOptions {
  /// Typical inputs, one entry per run, used to find the sensitive layers. "int8" requires them,
  /// and also takes its activation ranges from them.
  std::vector<NamedValues> calibration = {};
  /// Pins symbols to values.
  std::map<std::string, int64_t> dims = {};
  /// Turns inputs into constants.
  NamedArrays constants = {};
  /// Layers to leave unquantised, each by the name of its node, its weights or its result. A name
  /// may have shell wildcards.
  std::vector<std::string> keep_float = {};
  /// Layers that get int8 weights and float activations, named in the same way.
  std::vector<std::string> keep_int8 = {};
  /// If false, only the layers named above keep a higher precision, for example for an NPU that has
  /// no float arithmetic.
  bool widen = true;
  /// Quantising fails if an output's `OutputError::kl` exceeds this.
  double max_kl = 0.5;
  /// The limit on `OutputError::rms`, or on `centered_rms` where an output has one.
  double max_rms = 0.5;
  /// For the runs that measure the model. 0 gives one for each available physical core.
  int threads = 0;
  /// For "int4-weights": how many weights share a scale. 16, 32, 64, 128 or 256; by default 32.
  std::optional<int64_t> block_size = {};
  /// For "int4-weights": gives each block an int4 zero point too.
  bool zero_points = false;
};

/// The error of one output against the float model, over all runs.
struct OutputError {
  std::string name;
  /// The largest difference, relative to the largest value.
  double largest = 0;
  /// The root mean square of the differences, relative to that of the values.
  double rms = 0;
  /// The cosine similarity. Where there is a `centered_rms`, it is that of the centred rows.
  double cosine = 1;
  /// For logits of 16 classes or more: `rms` without each row's mean, which softmax ignores.
  std::optional<double> centered_rms = {};
  /// For logits and probabilities: the mean KL divergence from the float model, in nats.
  std::optional<double> kl = {};
  /// The fraction of rows whose top class is unchanged; for integers, of unchanged elements.
  std::optional<double> top1 = {};
  /// Whether `max_kl` and `max_rms` were applied. They skip key/value caches, and outputs that
  /// cannot be compared element by element, such as sorted detections.
  bool checked = true;
};

/// A layer that has more precision than was asked for.
struct WiderLayer {
  std::string name;
  /// "int8-dynamic", "int8-weights" or "float".
  std::string precision;
  /// "named", "output layer", "tied embedding", "small layer" or "measured".
  std::string reason;
};

struct Quantization {
  Graph graph;
  /// The number of quantised weight tensors, and the bytes of all layers' weights, including scales
  /// and the weights that stay in float.
  int64_t weights = 0, bytes_before = 0, bytes_after = 0;
  /// As `OutputError::rms`, over the quantised weights.
  double weight_error = 0;
  /// Measured on the calibration inputs, or else on random inputs. Empty if the model rejects
  /// those.
  std::vector<OutputError> errors = {};
  std::vector<WiderLayer> kept_wider = {};
  /// The fraction of the multiplications in matmuls and convolutions that still run in float.
  double float_multiplies = 1;
};

/// `to` is "int8-weights", "int4-weights", or "int8" for activations too. Keeps sensitive layers at
/// a higher precision, and throws if the outputs still exceed the limits. Leaves `graph` unchanged.
SARTOR_API Quantization quantize_graph(const Graph &graph, const std::string &to,
                                       const QuantizeOptions &options = {});

} // namespace sartor
