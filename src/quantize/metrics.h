// Compares a quantised model's outputs with the float model's.
#pragma once

#include "quantize/model.h"
#include "sartor/quantize.h"

namespace sartor::quantizer {

/// Accumulates the errors of a model's outputs over runs.
class ErrorTally {
public:
  /// Only these outputs are compared. Every run must have them all, as tensors.
  explicit ErrorTally(const std::vector<OutputRole> &outputs);

  void add(const NamedValues &expected, const NamedValues &actual);
  std::vector<OutputError> errors() const;

private:
  /// Sums over the expected values e and the actual values a, wherever e is finite.
  struct Sums {
    double ee = 0, aa = 0, ea = 0, squared_differences = 0;

    void add(double e, double a);
    /// The root of the squared differences over the squares of e: a relative error.
    double rms() const;
    double cosine() const;
  };

  struct Output {
    OutputRole role;
    /// `centered` is for logits, with each row's mean subtracted.
    Sums raw = {}, centered = {};
    /// The largest |e| and |a - e|, and the KL divergence summed over rows.
    double largest = 0, largest_difference = 0, kl = 0;
    /// A row is the last axis, of `classes` entries, and agrees if its argmax is unchanged. For an
    /// integer output, each element counts as a row.
    int64_t rows = 0, agreeing_rows = 0, classes = 0;

    void add(const Array &expected, const Array &actual);
    void add_row(std::span<const float> expected, std::span<const float> actual);
    OutputError error() const;
  };

  std::vector<Output> outputs_;
};

/// The largest allowed KL divergence (as a mean over rows) and relative RMS error. Infinity
/// disables a limit.
struct ErrorLimits {
  double kl, rms;
};

/// An output's error against its limit: KL / limit, or (RMS / limit)^2, so above 1 is too much. The
/// ratio is proportional to the noise variance, so the contributions of independent layers add up.
struct Excess {
  double ratio = 0;
  /// An error message that names the output, its measured error and the limit.
  std::string description = {};
};
/// The largest `Excess` among the checked outputs.
Excess worst_excess(const std::vector<OutputError> &errors, const ErrorLimits &limits);

} // namespace sartor::quantizer
