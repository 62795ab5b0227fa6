// Imports an exported decoder on its own, to learn how it must be run.
#pragma once

#include "compiler/language/exported/ports.h"
#include "support/shape/shape.h"

#include <map>

namespace sartor::exported {

/// An input that an output extends by each run's keys or values.
struct CachePort {
  /// The input's shape for one run.
  Shape shape(const Dim &batch, const Dim &positions) const;

  std::string output;
  /// For one position of one sequence.
  Ints sizes;
  std::optional<int64_t> batch_axis;
  int64_t position_axis;
};

struct Survey {
  /// By the input's name.
  std::map<std::string, CachePort> caches;
  /// The output's name.
  std::string logits;
  /// Why sequences of different lengths cannot share a run, as the end of "a decoder ...". Empty if
  /// they can.
  std::string batch_obstacle;
  /// As in `StepSettings`.
  bool takes_one_token = false;
  int64_t short_context = 0;
  /// Whether such a model takes more tokens where it has no past.
  bool takes_whole_prompts = false;
  /// The length of its table of positions, if it has one.
  std::optional<int64_t> table_positions;
  bool is_quantized = false, has_float16_cache = false;
};

/// Throws if the model is no decoder with a key/value cache.
Survey survey_decoder(const onnx::InlineModel &model, const std::vector<DecoderInput> &inputs);

} // namespace sartor::exported
