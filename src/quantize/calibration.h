// Runs the float model, for the statistics of its activations and for the reference outputs.
#pragma once

#include "quantize/rewriter.h"

namespace sartor::quantizer {

/// Compiles a graph that was made from the float model's.
using CompileCopy = std::function<Program(const Graph &)>;

class Calibration {
public:
  /// Makes up the runs if none are `given`, and has none if the model refuses those too. It gathers
  /// the statistics that the precisions in `plan` need.
  Calibration(const FloatModel &model, const PrecisionPlan &plan, std::vector<NamedValues> given,
              const CompileCopy &compile, const ProgressLine &progress);

  const std::vector<NamedValues> &runs() const { return runs_; }
  bool is_made_up() const { return is_made_up_; }
  const ActivationStats &stats() const { return stats_; }
  /// At the sizes of the first run.
  const Multiplies &multiplies() const { return *multiplies_; }

  /// How far the outputs of `quantized` are from the float model's, over all runs.
  std::vector<OutputError> errors_of(const Program &quantized) const;

private:
  Graph probed_copy(const PrecisionPlan &plan);
  void make_up_runs();
  void count_multiplies();
  void record(size_t run, NamedValues outputs);
  void normalize_importance();

  const FloatModel &model_;
  const ProgressLine &progress_;
  std::vector<NamedValues> runs_;
  bool is_made_up_;
  /// The extra outputs of the float program: a range for each tensor, and then for each layer the
  /// sum of squares of each input channel.
  std::vector<Tensor> ranged_;
  std::vector<size_t> weighed_;
  /// The reference outputs are kept if they are small, and otherwise the program that gives them.
  std::optional<Program> program_;
  std::vector<NamedValues> references_;
  int64_t reference_bytes_ = 0;
  ActivationStats stats_;
  std::optional<Multiplies> multiplies_;
};

} // namespace sartor::quantizer
