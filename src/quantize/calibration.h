// Runs the float model to collect activation statistics and reference outputs.
#pragma once

#include "quantize/rewriter.h"

namespace sartor::quantizer {

/// Compiles a graph that was derived from the float model.
using CompileCopy = std::function<Program(const Graph &)>;

class Calibration {
public:
  /// Collects the statistics that the precisions in `plan` need. If no inputs are `given`, it uses
  /// synthetic ones; if the model rejects those, `runs()` is empty. `model` and `progress` must
  /// outlive this object.
  Calibration(const FloatModel &model, const PrecisionPlan &plan, std::vector<NamedValues> given,
              const CompileCopy &compile, const ProgressLine &progress);

  /// The inputs of each calibration run.
  const std::vector<NamedValues> &runs() const { return runs_; }
  /// Whether the inputs are synthetic.
  bool is_made_up() const { return is_made_up_; }
  const ActivationStats &stats() const { return stats_; }
  /// The multiply counts at the sizes of the first run.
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
  /// The extra outputs of the float program: the range of each tensor in `ranged_`, and then for
  /// each layer in `weighed_` the sum of squares of each input channel.
  std::vector<Tensor> ranged_;
  std::vector<size_t> weighed_;
  /// Small reference outputs are stored. For large ones, the float program is kept to recompute
  /// them.
  std::optional<Program> program_;
  std::vector<NamedValues> references_;
  int64_t reference_bytes_ = 0;
  ActivationStats stats_;
  std::optional<Multiplies> multiplies_;
};

} // namespace sartor::quantizer
