// Generates synthetic inputs for a model that comes without calibration data.
#pragma once

#include "quantize/model.h"

#include <random>

namespace sartor::quantizer {

/// Floats are standard normal. An integer input is filled according to its use in the graph: token
/// ids are drawn uniformly from the row numbers of their embedding table, positions count up along
/// the last axis, and masks are ones. Key/value caches have length 0, and optionals are left out.
class SampleInputs {
public:
  /// `model` must outlive this object.
  explicit SampleInputs(const FloatModel &model);

  /// Values for the symbolic sizes, in the order in which to try them on the model.
  std::vector<Bindings> candidate_sizes() const;
  /// Each call returns new values. The sequence is the same in every process.
  NamedValues next(const Bindings &sizes);

private:
  struct Input {
    enum class Fill : uint8_t { normal, tokens, positions, zeros, ones };

    Port port;
    Fill fill = Fill::normal;
    /// Token ids and positions stay below this.
    int64_t limit = INT64_MAX;
    std::optional<int64_t> cache_axis = {};
  };

  void classify_integers(Input &input) const;
  Bindings sizes_for(int64_t length) const;

  const FloatModel &model_;
  std::vector<Input> inputs_;
  std::mt19937_64 generator_;
};

} // namespace sartor::quantizer
