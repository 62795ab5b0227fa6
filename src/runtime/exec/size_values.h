// Evaluates the size expressions of a plan.
#pragma once

#include "runtime/exec/inputs.h"
#include "runtime/plan_generated.h"

namespace sartor {

/// The values of a plan's sizes. Sizes that follow from the input shapes are computed before a run;
/// data-dependent sizes are computed on demand.
class SizeValues {
public:
  explicit SizeValues(const plan::Plan &plan);

  /// Whether the inputs' symbols have these values already.
  bool is_bound_to(const Symbols &symbols) const;
  void bind_inputs(const Symbols &symbols);
  /// Sets a data-dependent symbol. Throws on a negative value, unless the symbol is signed.
  void bind(int symbol, int64_t value);

  int64_t operator[](int size) { return stamps_[size] >= stamp_ ? values_[size] : refresh(size); }
  RunVector<int64_t> operator[](const flatbuffers::Vector<int> &sizes);
  bool depends_on_data(int size) const { return stamps_[size] != always_fresh; }

private:
  static constexpr uint64_t always_fresh = UINT64_MAX;

  int64_t refresh(int size);
  int64_t evaluate(const plan::Size &size);

  const plan::Plan &plan_;
  Ints symbols_;
  Ints values_;
  /// The value of `stamp_` when each size was computed. Binding a symbol advances `stamp_`, which
  /// invalidates the data-dependent sizes.
  std::vector<uint64_t> stamps_;
  uint64_t stamp_ = 1;
};

} // namespace sartor
