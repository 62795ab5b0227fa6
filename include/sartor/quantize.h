#pragma once

#include "sartor/graph.h"
#include "sartor/program.h"

namespace sartor {

struct QuantizeOptions {
  /// Typical inputs, a run's for each entry. "int8" takes its ranges from them, and needs some.
  std::vector<NamedValues> calibration = {};
  /// Pins symbols to values.
  std::map<std::string, int64_t> dims = {};
  /// Turns inputs into constants.
  NamedArrays constants = {};
};

/// How far an output moved, over all runs.
struct OutputError {
  std::string name;
  /// The largest difference, as a share of the largest value.
  double largest = 0;
  /// The root mean square of the differences, as a share of that of the values.
  double rms = 0;
};

struct Quantization {
  Graph graph;
  /// The weights that were quantised, and their bytes with their scales.
  int64_t weights = 0, bytes_before = 0, bytes_after = 0;
  /// As `OutputError::rms`, over those weights.
  double weight_error = 0;
  /// On the calibration inputs, or else on random ones. Empty where the model refuses those.
  std::vector<OutputError> errors = {};
};

/// `to` is "int8-weights", "int4-weights", or "int8" for activations too. Leaves `graph` unchanged.
SARTOR_API Quantization quantize_graph(const Graph &graph, const std::string &to,
                                       const QuantizeOptions &options = {});

} // namespace sartor
