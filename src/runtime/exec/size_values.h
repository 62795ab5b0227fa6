// Evaluates the size expressions of a plan. A `size` argument is an index into `Plan.sizes`, and a
// `symbol` one into `Plan.symbols`; see plan.fbs.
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
  /// Sets the inputs' symbols, and computes the sizes that follow from them. Throws if one of the
  /// plan's input symbols is missing, or a size overflows.
  void bind_inputs(const Symbols &symbols);
  /// Sets a data-dependent symbol. Throws on a negative value, unless it `is_signed_symbol`.
  void bind(int symbol, int64_t value);

  /// The current value of each symbol, by name.
  Bindings bindings() const;

  [[gnu::always_inline]] int64_t operator[](int size) {
    return stamps_[size] >= stamp_ ? values_[size] : refresh(size);
  }
  RunVector<int64_t> operator[](std::span<const int> sizes);
  RunVector<int64_t> operator[](const flatbuffers::Vector<int> &sizes) {
    return (*this)[std::span(sizes.data(), sizes.size())];
  }
  bool depends_on_data(int size) const { return stamps_[size] != always_fresh; }

private:
  /// The stamp of a size that does not depend on data.
  static constexpr uint64_t always_fresh = UINT64_MAX;

  int64_t refresh(int size);
  int64_t evaluate(const plan::Size &size);

  const plan::Plan &plan_;
  /// The entries of `Plan.sizes`.
  const plan::Size *expressions_;
  Ints symbols_;
  Ints values_;
  /// The value of `stamp_` when each size was computed. Binding a symbol advances `stamp_`, which
  /// invalidates the data-dependent sizes.
  std::vector<uint64_t> stamps_;
  uint64_t stamp_ = 1;
};

} // namespace sartor
