// Builds a step program (runtime/language/step_program.h) around a decoder that was exported to
// ONNX. The model's appends to its cache become writes into the program's slots.
#pragma once

#include "compiler/language/exported/survey.h"
#include "runtime/language/step_program.h"

namespace sartor::exported {

/// Must be used inside `with_mapped_files`.
class Decoder {
public:
  /// Throws if the file is no decoder with a key/value cache.
  explicit Decoder(const std::filesystem::path &file);

  /// `settings` must agree with the survey.
  Graph step_graph(const StepSettings &settings, DType cache_dtype) const;

  const onnx::InlineModel model;
  const std::vector<DecoderInput> inputs;
  const Survey survey;
};

} // namespace sartor::exported
